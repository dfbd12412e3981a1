package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

const (
	firstKeyLine  = "0x0002c90300001101 0x00000000feedface\n"
	secondKeyLine = "0x0002c9030000a100 0xfeedface0000000b\n"
	twoKeys       = firstKeyLine + "\n" + secondKeyLine + "\n"
	// keyDigits matches the first key in hexadecimal and in decimal.
	keyDigits = "(?i)feedface|4277009102"
)

func keyFile(t *testing.T, text string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "keys"), text, 0o600)
}

func TestPortKeysAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"as OpenSM does":   twoKeys,
		"CRLF":             strings.ReplaceAll(twoKeys, "\n", "\r\n"),
		"tabs and indents": strings.NewReplacer(" ", "\t \t", "\n", " \n\t").Replace(twoKeys),
		"capitals":         strings.ToUpper(twoKeys),
		"no blank line":    strings.TrimSpace(firstKeyLine + secondKeyLine),
		"byte order mark":  "\ufeff" + twoKeys,
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(twoKeys, ""), "\x00") + "\x00",
		"comments":         "# rack 1\n" + strings.ReplaceAll(twoKeys, "\n", "# 0x1 0x2\n"),
		"no leading zeros": "0x2c90300001101 0xfeedface\n" + secondKeyLine,
		"a repeated line":  twoKeys + firstKeyLine,
	} {
		keys, err := ReadPortKeys(keyFile(t, text))
		require.NoError(t, err, name)
		assert.Equal(t, map[mad.GUID]mad.Key{0x2c90300001101: 0xfeedface, 0x2c9030000a100: 0xfeedface0000000b}, keys, name)
	}
}

func TestBadPortKeysNameTheirLineAndNeverAKey(t *testing.T) {
	const wantTwo = "keys:2: want a port GUID and its key, each in hexadecimal after 0x"
	for text, cause := range map[string]string{
		"":                            "keys: it holds no key",
		"# 0x1 0xfeedface":            "keys: it holds no key",
		"0xfeedface":                  wantTwo,
		"0x1 feedface":                wantTwo,
		"0x1 4277009102":              wantTwo,
		"0x1,0xfeedface":              wantTwo,
		"0x0 0xfeedface":              wantTwo,
		"0x1 0xfeedface 0x2":          wantTwo,
		"0x1 0xfeedface node1":        wantTwo,
		"0x1 0xfeedfacefeedface0":     wantTwo,
		"0x1 0xfeedface\n0x01 0xface": "keys:3: an earlier line gives this port another key",
		"0x1 0xfeedface\x00":          "keys:2: holds a NUL byte",
	} {
		keys, err := ReadPortKeys(keyFile(t, "\n"+text))
		require.ErrorContains(t, err, cause, text)
		assert.NotRegexp(t, keyDigits, err.Error())
		assert.Nil(t, keys)
	}
}

func TestPortKeysThatOthersCanOpenAreRefused(t *testing.T) {
	path := keyFile(t, twoKeys)
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o755))
	for _, mode := range []fs.FileMode{0o644, 0o640, 0o604, 0o620, 0o602} {
		require.NoError(t, os.Chmod(path, mode))
		_, err := ReadPortKeys(path)
		assert.ErrorContains(t, err, "chmod 600", mode)
		assert.ErrorContains(t, err, "UMask=0077", "chmod alone lasts only until the subnet manager writes the file again")
	}
	require.NoError(t, os.Chmod(path, 0o400))
	_, err := ReadPortKeys(path)
	require.NoError(t, err)

	pipe := path + ".pipe"
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	for _, other := range []string{pipe, t.TempDir()} {
		_, err = ReadPortKeys(other)
		assert.ErrorContains(t, err, "must be a file")
	}
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(path, 1, 1))
		_, err = ReadPortKeys(path)
		assert.ErrorContains(t, err, "chown root")
	}
}

func TestClosedFolderKeepsAFileOfKeysPrivate(t *testing.T) {
	closed, open := t.TempDir(), t.TempDir()
	require.NoError(t, os.Chmod(open, 0o755))
	inside, outside := writeFile(t, closed+"/keys", twoKeys, 0o644), writeFile(t, open+"/keys", twoKeys, 0o644)
	expect := func(path string, accepted bool) {
		t.Helper()
		_, err := ReadPortKeys(path)
		if accepted {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "chmod 700")
		}
	}
	for _, mode := range []fs.FileMode{0o755, 0o710, 0o701, 0o700} {
		require.NoError(t, os.Chmod(closed, mode))
		expect(inside, mode == 0o700)
	}
	require.NoError(t, os.Symlink(inside, open+"/inwards"))
	expect(open+"/inwards", true)
	require.NoError(t, os.Symlink(outside, closed+"/outwards"))
	expect(closed+"/outwards", false)
	require.NoError(t, os.Link(outside, closed+"/shared"))
	expect(closed+"/shared", false)
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(closed, 1, 1))
		expect(inside, false)
	}
}

func TestPortKeysHaveASizeLimit(t *testing.T) {
	const lids = 0xbfff
	require.Less(t, lids*len(firstKeyLine+"\n"), maxPortKeysSize, "the largest subnet must fit")
	path := keyFile(t, twoKeys)
	require.NoError(t, os.Truncate(path, maxPortKeysSize+1))
	_, err := ReadPortKeys(path)
	require.ErrorIs(t, err, textfile.ErrTooLarge)
	assert.ErrorContains(t, err, "keys: too large: the limit is 16 MiB")
}

func TestPortKeysFollowTheirFile(t *testing.T) {
	var keys PortKeys
	path := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o755))
	files := PortKeyFiles{path}
	expect := func(changed, holdsKeys bool, problem string) {
		t.Helper()
		assert.Equal(t, changed, keys.Follow(files))
		assert.False(t, keys.Follow(files), "nothing has changed since")
		assert.Equal(t, holdsKeys, keys.Ring.VariesByPort(mad.ClassSMP))
		assert.False(t, keys.Ring.VariesByPort(mad.ClassPMA))
		if problem == "" {
			assert.Empty(t, keys.Problems())
		} else if assert.Len(t, keys.Problems(), 1) {
			assert.Regexp(t, "^guid2mkey: .*"+problem, keys.Problems()[0].Error())
		}
	}
	// The times are set, since two writes can fall within one tick of the clock.
	write := func(path, key string, second int64) {
		writeFile(t, path, "0x1 "+key, 0o600)
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(second, 0)))
	}

	expect(false, false, "no such file")
	write(path, "0xa", 1)
	expect(true, true, "")
	write(path, "0xA", 2)
	expect(false, true, "")
	write(path, "0xb", 3)
	expect(true, true, "")
	write(path, "0xbb", 3)
	expect(true, true, "")

	// Only the inode tells this file from the one that it replaces.
	write(path+".tmp", "0xcc", 3)
	require.NoError(t, os.Rename(path+".tmp", path))
	expect(true, true, "")

	write(path, "0xd", 4)
	require.NoError(t, os.Chmod(path, 0o644))
	expect(false, true, "chmod 600")
	require.NoError(t, os.Chmod(path, 0o600))
	expect(true, true, "")

	write(path, "", 5)
	expect(false, true, "want a port GUID")
	require.NoError(t, os.Remove(path))
	expect(false, true, "no such file")

	files = PortKeyFiles{keyFile(t, twoKeys)}
	expect(true, true, "")
	files = PortKeyFiles{}
	expect(true, false, "")
}
