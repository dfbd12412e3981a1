package textfile

import (
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestEveryEncodingGivesTheSameLines(t *testing.T) {
	const clean = "one\n\n\tthré e\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"no final newline": strings.TrimSuffix(clean, "\n"),
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		file, err := Read(name, strings.NewReader(text), 100)
		require.NoError(t, err, name)
		assert.Equal(t, map[int]string{1: "one", 2: "", 3: "\tthré e"}, maps.Collect(file.Lines()), name)
	}
}

func TestRefusals(t *testing.T) {
	_, err := Read("f", strings.NewReader("12345"), 5)
	require.NoError(t, err)
	_, err = Read("f", strings.NewReader("123456"), 5)
	require.EqualError(t, err, "f: too large: the limit is 5 bytes")

	_, err = ReadFile("/dev/zero", 1<<20)
	require.ErrorIs(t, err, ErrTooLarge)

	_, err = Read("f", strings.NewReader("\n"+strings.Repeat("x", MaxLineLength+1)), 1<<20)
	require.EqualError(t, err, "f:2: line too large: the limit is 64 KiB")

	_, err = Read("f", strings.NewReader("a\x00b\x00"), 100)
	require.ErrorIs(t, err, ErrNotText)

	_, err = ReadFile(t.TempDir()+"/absent", 100)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestLinesDoNotDependOnHowTheStreamArrives(t *testing.T) {
	lines := []string{"", strings.Repeat("x", MaxLineLength), "", "a", strings.Repeat("y", MaxLineLength)}
	for i := range 5000 {
		lines = append(lines, strings.Repeat("z", i%7))
	}
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		text := strings.Join(lines, ending) + ending
		for _, r := range []io.Reader{strings.NewReader(text), iotest.HalfReader(strings.NewReader(text))} {
			file, err := Read("f", r, 1<<20)
			require.NoError(t, err)
			var got []string
			for _, line := range file.Lines() {
				got = append(got, line)
			}
			assert.True(t, slices.Equal(lines, got), "ending %q", ending)
		}
		_, err := Read("f", strings.NewReader(text+lines[1]+"x"+ending+"a"), 1<<20)
		require.EqualError(t, err, "f:5006: line too large: the limit is 64 KiB")
		_, err = Read("f", strings.NewReader(text+"\x00"), 1<<20)
		require.ErrorContains(t, err, "f:5006: holds a NUL")
	}
}

func FuzzRead(f *testing.F) {
	f.Add("\xff\xfea\x00\r\x00\n\x00")
	f.Add("\ufeffa\r\r\nb")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Read("f", strings.NewReader(text), 1<<10)
		if err != nil {
			return
		}
		for _, line := range file.Lines() {
			assert.False(t, strings.ContainsAny(line, "\x00\r\n"))
		}
	})
}
