package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

// bareGUIDLength is the least that a GUID has without its leading zeros. Anything
// shorter, such as cafe01, is a host's name.
const bareGUIDLength = 12

// Targets picks the nodes and ports that a command line names. The zero value picks none.
type Targets struct {
	words     []string
	byName    map[string][]reading
	byGUID    map[mad.GUID][]reading
	selectors []selected
}

// A reading is one way to take a word. Names and labels may both hold colons, so
// only the fabric can tell where a word's node ends and its port begins.
type reading struct {
	word int
	// port is a number, a label, or "" for the whole node.
	port string
}

type selected struct {
	nodes Selector
	reading
}

// ParseTargets reads words of these forms, in any case:
//
//	type:switch  name:gpu*  guid:0x10     a selector, as in the config
//	gpu[003-006,009],login1  gpu*         a hostlist, or a glob
//	gpu003 mlx5_0                         a node's whole name, with or without quotes
//	0x0002c90300a1b2c3                    a node GUID
//	leaf1:7  leaf[1-2]:1/2/1  0x10:7      any but a selector, with a port's number or label
//
// Brackets in a bare hostlist are always Slurm's, so gpu[12] is gpu12. A word
// with a space and no brackets is one name: pass a list that may be separated by
// spaces through [hostlist.Split] first.
func ParseTargets(words []string) (Targets, error) {
	t := Targets{byName: map[string][]reading{}, byGUID: map[mad.GUID][]reading{}}
	for _, word := range words {
		err := t.addWord(strings.TrimSpace(word))
		switch {
		case err != nil:
			return Targets{}, err
		case len(t.words) > hostlist.MaxHosts:
			return Targets{}, hostlist.ErrTooMany
		}
	}
	return t, nil
}

func (t *Targets) addWord(word string) error {
	isSelector := func(kind string) bool { return hasPrefixFold(word, kind) }
	switch {
	case strings.Trim(word, ",") == "":
		return errors.New("want a node or a port, not an empty word")
	case slices.ContainsFunc([]string{"type:", "name:", "guid:"}, isSelector):
		return t.addSelector(word)
	case word[0] == '"' || word[0] == '\'':
		name, rest, closed := strings.Cut(word[1:], word[:1])
		if !closed || rest != "" && rest[0] != ':' {
			return fmt.Errorf(`%.64q: want "NAME" or "NAME":PORT`, word)
		}
		return t.addName(name + rest)
	case strings.ContainsFunc(word, unicode.IsSpace) && !strings.Contains(word, "["):
		return t.addName(word)
	}
	for _, term := range hostlist.Split(word) {
		err := t.addTerm(term)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Targets) addSelector(word string) (err error) {
	terms := []string{word}
	// A shell has already taken the quotes from around a name with a space or a #.
	if strings.ContainsAny(word, `"'`) || !strings.ContainsAny(word, " \t#") {
		terms, err = splitWords(word, true)
		if err != nil {
			return fmt.Errorf("%.64q: %w", word, err)
		}
	}
	t.words = append(t.words, word)
	return t.addSelected("", terms...)
}

// addSelected adds a reading of the newest word that only a selector can match.
func (t *Targets) addSelected(port string, terms ...string) error {
	if len(t.selectors) == maxGlobs {
		return errTooManyPatterns
	}
	s := selected{reading: reading{len(t.words) - 1, port}}
	err := s.nodes.Add(terms...)
	t.selectors = append(t.selectors, s)
	return err
}

// addTerm makes a word of each host, so that a caller can tell which are unknown.
func (t *Targets) addTerm(term string) error {
	if strings.ContainsAny(term, "*?") {
		return t.addName(term)
	}
	hosts, err := hostlist.Expand(term)
	if err != nil {
		return err
	}
	if len(t.words)+len(hosts) > hostlist.MaxHosts {
		return hostlist.ErrTooMany
	}
	for _, host := range hosts {
		err = t.addName(host)
		if err != nil {
			return err
		}
	}
	return nil
}

// addName reads a word as a node, and as a node and a port at each of its colons.
func (t *Targets) addName(word string) error {
	if word == "" || word[0] == ':' || strings.HasSuffix(word, ":") {
		return fmt.Errorf("%.64q: want NODE or NODE:PORT", word)
	}
	if first, _, _ := strings.Cut(word, ":"); hasPrefixFold(first, "0x") && strings.Count(word, ":") < 2 {
		if _, err := parseGUID(first); err != nil {
			return err
		}
	}
	t.words = append(t.words, word)
	err := t.addNode(word, "")
	for i := 0; i < len(word) && err == nil; i++ {
		if word[i] == ':' {
			err = t.addNode(word[:i], word[i+1:])
		}
	}
	return err
}

func (t *Targets) addNode(node, port string) error {
	if strings.ContainsAny(node, "*?") {
		return t.addSelected(port, "name:"+node)
	}
	node = strings.ToLower(node)
	r := reading{len(t.words) - 1, port}
	t.byName[node] = append(t.byName[node], r)
	if strings.HasPrefix(node, "0x") || len(node) >= bareGUIDLength {
		if guid, err := parseGUID(node); err == nil {
			t.byGUID[guid] = append(t.byGUID[guid], r)
		}
	}
	return nil
}

// Match reports whether any word picks a port, given its node and its label,
// which may be empty. A word for a node picks all its ports, and port 0.
func (t Targets) Match(role fabric.Role, name string, guid mad.GUID, port uint8, label string) bool {
	return len(t.Matching(role, name, guid, port, label)) > 0
}

// Words returns the words in order, with each host of a bare hostlist as a word
// of its own. One that [Targets.Matching] gives for no port has matched nothing.
func (t Targets) Words() []string { return slices.Clone(t.words) }

// Matching returns those of [Targets.Words] that pick a port.
func (t Targets) Matching(role fabric.Role, name string, guid mad.GUID, port uint8, label string) []string {
	var words []string
	take := func(readings ...reading) {
		for _, r := range readings {
			if r.picks(port, label) && !slices.Contains(words, t.words[r.word]) {
				words = append(words, t.words[r.word])
			}
		}
	}
	name = strings.ToLower(name)
	take(t.byName[name]...)
	take(t.byName[fabric.HostName(name)]...)
	take(t.byGUID[guid]...)
	for _, s := range t.selectors {
		if s.nodes.Match(role, name, guid) {
			take(s.reading)
		}
	}
	return words
}

// picks takes a plain number as the port's own, even if another port has it as a label.
func (r reading) picks(port uint8, label string) bool {
	if r.port == "" {
		return true
	}
	if number, err := strconv.ParseUint(r.port, 10, 8); err == nil {
		return uint8(number) == port
	}
	return strings.EqualFold(r.port, label)
}
