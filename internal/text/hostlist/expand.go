// Package hostlist reads and writes Slurm's short form for many hosts, such as
// gpu[003-006,009],login1.
package hostlist

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const (
	// MaxHosts is the most names that one list may stand for. It is over five
	// times the number of LIDs in a subnet.
	MaxHosts = 1 << 18
	// maxName is the longest name that DNS allows. With MaxHosts it bounds memory.
	maxName = 255
	// maxDigits keeps every number, and the one after it, within 64 bits.
	maxDigits = 18
)

// ErrTooMany is the error for a list of more than [MaxHosts] names.
var ErrTooMany = fmt.Errorf("too many hosts: the limit is %d", MaxHosts)

// A term is texts[0], a number from brackets[0], texts[1], and so on.
type term struct {
	texts    []string
	brackets []Numbers
	count    int
}

// Expand returns the names that a list stands for, in its order and with its
// repeats, as Slurm does. Commas or white space separate the terms. It counts
// before it makes any name, so a list that is too long is refused at once.
func Expand(list string) ([]string, error) {
	var terms []term
	count := 0
	for _, text := range Split(list) {
		t, err := parseTerm(text)
		if err != nil {
			return nil, fmt.Errorf("hostlist %.64q: %w", text, err)
		}
		terms, count = append(terms, t), count+t.count
		if count > MaxHosts {
			return nil, fmt.Errorf("hostlist %.64q: %w", list, ErrTooMany)
		}
	}
	hosts := make([]string, 0, count)
	for _, t := range terms {
		hosts = t.appendNames(hosts, "", 0)
	}
	return hosts, nil
}

// Split cuts a list into its terms, at the commas and white space that are
// outside brackets.
func Split(list string) []string {
	var terms []string
	start, inside := 0, false
	for i, r := range list + "," {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case i == len(list) || !inside && (r == ',' || unicode.IsSpace(r)):
			if i > start {
				terms = append(terms, list[start:i])
			}
			start = i + len(string(r))
		}
	}
	return terms
}

func parseTerm(text string) (term, error) {
	t := term{count: 1}
	length := 0
	for {
		before, rest, opened := strings.Cut(text, "[")
		inside, after, closed := strings.Cut(rest, "]")
		if opened != closed || strings.Contains(before, "]") {
			return term{}, errors.New("its brackets do not pair up")
		}
		t.texts, length = append(t.texts, before), length+len(before)
		if length > maxName {
			return term{}, fmt.Errorf("a name is too long: the limit is %d bytes", maxName)
		}
		if !opened {
			return t, nil
		}
		numbers, err := ParseNumbers(inside)
		if err != nil {
			return term{}, err
		}
		var count uint64
		widest := 0
		for _, s := range numbers.spans {
			count, widest = count+s.last-s.first+1, max(widest, len(s.format(s.last)))
			if count > uint64(MaxHosts/t.count) {
				return term{}, ErrTooMany
			}
		}
		t.brackets, t.count = append(t.brackets, numbers), t.count*int(count)
		text, length = after, length+widest
	}
}

// appendNames appends every name that starts with prefix and goes on from texts[i].
func (t term) appendNames(hosts []string, prefix string, i int) []string {
	prefix += t.texts[i]
	if i == len(t.brackets) {
		return append(hosts, prefix)
	}
	for _, s := range t.brackets[i].spans {
		for number := s.first; number <= s.last; number++ {
			hosts = t.appendNames(hosts, prefix+s.format(number), i+1)
		}
	}
	return hosts
}
