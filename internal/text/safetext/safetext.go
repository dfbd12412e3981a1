// Package safetext disarms text that another host chose, such as a node
// description. Text that is already safe comes back as it is, with no allocation.
package safetext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Terminal makes text safe to print or log. Tabs and line breaks become
// spaces. Other control characters, invisible formatting such as bidirectional
// overrides, and invalid UTF-8 become '?'.
func Terminal(text string) string {
	return strings.Map(printable, text)
}

// Label makes text safe for a PCP label or instance name, which reach JSON and
// OpenMetrics with no reliable escaping. It is [Terminal], limited to ASCII and
// with '?' also for quotation marks and backslashes. It never grows the text.
func Label(text string) string {
	return strings.Map(func(r rune) rune {
		r = printable(r)
		if r > unicode.MaxASCII || r == '"' || r == '\'' || r == '\\' {
			return '?'
		}
		return r
	}, text)
}

// Mail makes text safe for the body of pmie's mail, which a shell expands and
// in which a bar starts a line. It is [Label], with '?' also for those and for dollars and backquotes.
func Mail(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '$' || r == '`' || r == '|' {
			return '?'
		}
		return r
	}, Label(text))
}

func printable(r rune) rune {
	switch {
	case ' ' <= r && r <= '~':
		return r
	case unicode.IsSpace(r):
		return ' '
	case r == utf8.RuneError || !unicode.IsGraphic(r):
		return '?'
	}
	return r
}
