package config

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// maxGlobs bounds one list of patterns, each of which is tried on every name.
const maxGlobs = 1024

var (
	errTooManyPatterns = fmt.Errorf("too many patterns: the limit is %d", maxGlobs)
	// A whole list in quotes would pass for one pattern, and match nothing.
	errQuotedList = errors.New("quotes make one item of a list; leave them out")
	nextSelector  = regexp.MustCompile(`(?i)[\s,](type|name|guid):`)
)

// Selector picks fabric nodes by type, name or GUID. The zero value picks none.
type Selector struct {
	types []fabric.Role
	names namePatterns
	guids map[mad.GUID]bool
}

// Match reports whether any of the selector's terms picks the node.
func (s Selector) Match(role fabric.Role, name string, guid mad.GUID) bool {
	return s.guids[guid] || slices.Contains(s.types, role) || s.names.match(name)
}

// Add widens the selector by terms of the form type:TYPE, name:PATTERN or
// guid:GUID. If one is bad, it adds none.
func (s *Selector) Add(terms ...string) error {
	var (
		types []fabric.Role
		names []string
		guids []mad.GUID
	)
	for _, term := range terms {
		kind, value, _ := strings.Cut(term, ":")
		switch strings.ToLower(kind) {
		case "type":
			role := fabric.Role(strings.ToLower(value))
			if !slices.Contains(fabric.Roles, role) {
				return fmt.Errorf("type %.64q: want switch, ca, router or aggregation", value)
			}
			types = append(types, role)
		case "name":
			if nextSelector.MatchString(value) {
				return fmt.Errorf("selector %.64q: %w", term, errQuotedList)
			}
			names = append(names, value)
		case "guid":
			guid, err := parseGUID(value)
			if err != nil {
				return err
			}
			guids = append(guids, guid)
		default:
			return fmt.Errorf("selector %.64q: want type:TYPE, name:PATTERN or guid:GUID", term)
		}
	}
	err := s.names.add(names)
	if err != nil {
		return err
	}

	s.types = slices.Compact(slices.Sorted(slices.Values(append(types, s.types...))))
	if s.guids == nil {
		s.guids = map[mad.GUID]bool{}
	}
	for _, guid := range guids {
		s.guids[guid] = true
	}
	return nil
}

// checkGlobs checks the syntax of new patterns, and that their list stays within maxGlobs.
func checkGlobs(globs []string, listed int) error {
	if listed+len(globs) > maxGlobs {
		return errTooManyPatterns
	}
	for _, glob := range globs {
		if glob == "" || !isGlob(glob) {
			return badGlob(glob)
		}
	}
	return nil
}

func isGlob(text string) bool {
	_, err := path.Match(asPathPattern(text), "")
	return err == nil
}

func badGlob(text string) error {
	return fmt.Errorf("pattern %.64q: want text with *, ? and closed [sets]", text)
}

func matchesAny(globs []string, name string) bool {
	if len(globs) == 0 {
		return false
	}
	name = hideSlashes(name)
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(asPathPattern(glob), name) // checkGlobs has checked the syntax.
		return matched
	})
}

// asPathPattern turns a shell's pattern into one for [path.Match].
func asPathPattern(glob string) string {
	return hideSlashes(strings.ReplaceAll(glob, "[!", "[^"))
}

// hideSlashes lets * cross the slash in names such as "leaf1:MQM8700/U1".
func hideSlashes(text string) string {
	return strings.ReplaceAll(text, "/", "\x00")
}
