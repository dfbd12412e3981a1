package safetext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestForms(t *testing.T) {
	for _, test := range []struct{ text, terminal, label string }{
		{"MF0;leaf-1:MQM8700/U1", "MF0;leaf-1:MQM8700/U1", "MF0;leaf-1:MQM8700/U1"},
		{"nœud 計算", "nœud 計算", "n?ud ??"},
		{"a\x1b[2Jb\x07\x7f\u009b", "a?[2Jb???", "a?[2Jb???"},
		{"a\r\nb\tc\u2028", "a  b c ", "a  b c "},
		{"a\u202eb\u2066\u200b", "a?b??", "a?b??"},
		{"a\xff\xc3", "a??", "a??"},
		{`"a'\`, `"a'\`, "?a??"},
	} {
		assert.Equal(t, test.terminal, Terminal(test.text))
		assert.Equal(t, test.label, Label(test.text))
	}
}

func TestCleanTextIsNotCopied(t *testing.T) {
	var got [2]string
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		got = [2]string{Terminal("nœud01 mlx5_0"), Label("node01 mlx5_0")}
	}))
	assert.Equal(t, [2]string{"nœud01 mlx5_0", "node01 mlx5_0"}, got)
}

func FuzzForms(f *testing.F) {
	f.Add("a\x1b]0;\xff\u202e\"")
	f.Fuzz(func(t *testing.T, text string) {
		terminal := Terminal(text)
		assert.True(t, utf8.ValidString(terminal))
		assert.False(t, strings.ContainsFunc(terminal, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }))
		assert.Equal(t, terminal, Terminal(terminal))
		assert.Regexp(t, `^[ !#-&(-\[\]-~]*$`, Label(text))
		assert.LessOrEqual(t, len(Label(text)), len(text))
	})
}
