package config

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/hostlist"
)

// namePatterns holds the values of name: selectors, in lower case.
type namePatterns struct {
	// plain holds those that are just a name, so that thousands cost one look-up.
	plain    map[string]bool
	patterns []namePattern
}

// add takes globs and hostlists. If one is bad, it adds none.
func (n *namePatterns) add(values []string) error {
	var plain []string
	patterns := slices.Clip(n.patterns)
	for _, value := range values {
		for _, term := range patternTerms(strings.ToLower(value)) {
			if term != "" && !strings.ContainsAny(term, `*?[\`) {
				plain = append(plain, term)
				continue
			}
			if len(patterns) == maxGlobs {
				return errTooManyPatterns
			}
			pattern, err := parseNamePattern(term)
			if err != nil {
				return err
			}
			patterns = append(patterns, pattern)
		}
	}
	if n.plain == nil {
		n.plain = map[string]bool{}
	}
	for _, name := range plain {
		n.plain[name] = true
	}
	n.patterns = patterns
	return nil
}

// patternTerms cuts a hostlist at its commas. A comma may also be part of a
// node's name, so a value that could be one name stands for itself as well.
func patternTerms(value string) []string {
	terms := hostlist.Split(value)
	switch {
	case len(terms) < 2 || strings.ContainsFunc(value, unicode.IsSpace):
		return []string{value}
	case strings.Contains(value, "["):
		return terms
	}
	return append(terms, value)
}

func (n namePatterns) match(name string) bool {
	if len(n.plain) == 0 && len(n.patterns) == 0 {
		return false
	}
	name = strings.ToLower(name)
	host := fabric.HostName(name)
	if n.plain[name] || n.plain[host] {
		return true
	}
	name, host = hideSlashes(name), hideSlashes(host)
	return slices.ContainsFunc(n.patterns, func(p namePattern) bool {
		return p.match(name) || p.namesHosts && host != name && p.match(host)
	})
}

// A namePattern is a glob that may hold a hostlist's ranges. It is globs[0], one
// of numbers[0], globs[1], and so on. The ranges are never expanded, so a wide
// one costs no more than a narrow one.
type namePattern struct {
	globs   []string
	numbers []hostlist.Numbers
	// namesHosts is false for a mere glob with wildcards, which is tried only on
	// whole names: *1 would otherwise pick "gpu1 mlx5_0".
	namesHosts bool
}

func parseNamePattern(text string) (namePattern, error) {
	if text == "" {
		return namePattern{}, badGlob(text)
	}
	var p namePattern
	start := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '[':
			inside, _, closed := strings.Cut(text[i+1:], "]")
			end := i + len(inside) + 1
			if closed && holdsNumbers(inside) {
				numbers, err := hostlist.ParseNumbers(inside)
				if err != nil {
					return namePattern{}, fmt.Errorf("pattern %.64q: %w", text, err)
				}
				p.globs, p.numbers = append(p.globs, text[start:i]), append(p.numbers, numbers)
				start = end + 1
			}
			i = end
		}
	}
	p.globs = append(p.globs, text[start:])
	for i, glob := range p.globs {
		if !isGlob(glob) {
			return namePattern{}, badGlob(text)
		}
		p.globs[i] = asPathPattern(glob)
	}
	p.namesHosts = len(p.numbers) > 0 || !strings.ContainsAny(text, "*?")
	return p, nil
}

// holdsNumbers decides whether brackets are a hostlist's, or a glob's set of
// characters. A range such as 1-35 could be either, and is far more often meant
// as 35 numbers than as the digits 1, 2, 3 and 5.
func holdsNumbers(inside string) bool {
	if inside == "" || strings.Trim(inside, "0123456789,-") != "" {
		return false
	}
	_, err := hostlist.ParseNumbers(inside)
	isLongRange := err == nil && strings.Contains(inside, "-") && len(inside) > len("0-9")
	return isLongRange || !isSetOfDigits(inside)
}

// isSetOfDigits reports whether somebody could have meant the text as a set:
// its ranges run forwards, and it names no digit twice.
func isSetOfDigits(text string) bool {
	var named [256]bool
	for text != "" {
		low, high := text[0], text[0]
		text = text[1:]
		if len(text) >= 2 && text[0] == '-' {
			high, text = text[1], text[2:]
		}
		if !isDigit(low) || !isDigit(high) || low > high || slices.Contains(named[low:high+1], true) {
			return false
		}
		for digit := low; digit <= high; digit++ {
			named[digit] = true
		}
	}
	return true
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// match follows every place that the name may have been matched up to, so that
// no pattern makes it try the same place twice.
func (p namePattern) match(name string) bool {
	places := []int{0}
	for i := range p.numbers {
		places = p.afterNumber(i, name, places)
		if len(places) == 0 {
			return false
		}
	}
	return matchesUpTo(p.globs[len(p.numbers)], name, places, len(name))
}

// afterNumber returns the places that globs[i] and numbers[i] lead to. A star
// takes no digit from the number beside it, or gpu[1-12]* would pick gpu120.
func (p namePattern) afterNumber(i int, name string, places []int) (ends []int) {
	starBefore, starAfter := strings.HasSuffix(p.globs[i], "*"), strings.HasPrefix(p.globs[i+1], "*")
	digitAt := func(place int) bool { return place >= 0 && place < len(name) && isDigit(name[place]) }
	for start := range len(name) {
		if !digitAt(start) || starBefore && digitAt(start-1) || !matchesUpTo(p.globs[i], name, places, start) {
			continue
		}
		for end := start + 1; digitAt(end - 1); end++ {
			if starAfter && digitAt(end) {
				continue
			}
			if p.numbers[i].Contains(name[start:end]) && !slices.Contains(ends, end) {
				ends = append(ends, end)
			}
		}
	}
	return ends
}

// matchesUpTo reports whether the glob covers the name from one of the places to end.
func matchesUpTo(glob, name string, places []int, end int) bool {
	return slices.ContainsFunc(places, func(place int) bool {
		if place > end {
			return false
		}
		matched, _ := path.Match(glob, name[place:end]) // parseNamePattern has checked the syntax.
		return matched
	})
}
