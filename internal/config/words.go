package config

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// splitWords splits text at white space, and at commas if it is a list, up to
// a comment. A quote opens at the start of a word or after ':' or '=', so
// apostrophes stay ordinary. The commas of a hostlist after name: stay in their
// word. On an error it returns the words before the fault.
func splitWords(text string, list bool) ([]string, error) {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || list && r == ',' }
	words := make([]string, 0, 5)
	for {
		text = strings.TrimLeftFunc(text, isGap)
		if text == "" || text[0] == '#' {
			return words, nil
		}
		word, rest, err := cutWord(text, isGap)
		if err != nil {
			return words, err
		}
		words, text = append(words, word), rest
	}
}

func cutWord(text string, isGap func(rune) bool) (word, rest string, err error) {
	isName, inBrackets := hasPrefixFold(text, "name:"), false
	for i, r := range text {
		switch {
		case r == '[' || r == ']':
			inBrackets = r == '['
		case r == ',' && isName && (inBrackets || continuesHostlist(text[i+1:])):
		case r == '#' || isGap(r):
			return text[:i], text[i:], nil
		case i > 0 && text[i-1] != ':' && text[i-1] != '=':
		case r == '“' || r == '‘':
			return "", "", errors.New(`curly quotation mark: type a plain " instead`)
		case r == '"' || r == '\'':
			quoted, rest, closed := strings.Cut(text[i+1:], string(r))
			if !closed {
				return "", "", errors.New("quotation mark is not closed")
			}
			if next, _ := utf8.DecodeRuneInString(rest); rest != "" && next != '#' && !isGap(next) {
				return "", "", errors.New("want a space after the closing quotation mark")
			}
			return text[:i] + quoted, rest, nil
		}
	}
	return text, "", nil
}

// continuesHostlist tells the next term of a hostlist, as in name:gpu1,login1,
// from the next selector of a list, as in name:gpu1,type:switch.
func continuesHostlist(afterComma string) bool {
	end := strings.IndexFunc(afterComma, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,#:"'`, r) })
	if end < 0 {
		return afterComma != ""
	}
	return end > 0 && afterComma[end] != ':'
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// editDistance counts the insertions, deletions and replacements from a to b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
