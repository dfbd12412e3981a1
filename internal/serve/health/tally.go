package health

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
)

// tally remembers which of a question's words have named something.
type tally struct {
	targets config.Targets
	matched map[string]bool
}

func newTally(targets config.Targets) tally { return tally{targets, map[string]bool{}} }

// picks reports whether any word names a port or its node.
func (t tally) picks(end finding.End) bool {
	words := t.targets.Matching(end.Role, end.Name, end.GUID, end.Port, end.Label)
	for _, word := range words {
		t.matched[word] = true
	}
	return len(words) > 0
}

func (t tally) unmatched() []string {
	return slices.DeleteFunc(t.targets.Words(), func(word string) bool { return t.matched[word] })
}

// Unknown returns, once each, the words that are in every one of some answers' lists of unmatched words.
func Unknown(unmatched [][]string) (words []string) {
	// A word's count goes up at most once for each list, however often it was typed.
	lists := map[string]int{}
	for i, list := range unmatched {
		for _, word := range list {
			if lists[word] != i {
				continue
			}
			lists[word]++
			if i == len(unmatched)-1 {
				words = append(words, word)
			}
		}
	}
	return words
}

// UnknownError returns the error for words that name nothing, or nil if there are none.
func UnknownError(words []string) error {
	const mostNamed = 10
	if len(words) == 0 {
		return nil
	}
	text := strings.Join(words[:min(len(words), mostNamed)], ", ")
	if len(words) > mostNamed {
		text += fmt.Sprintf(" or %d more", len(words)-mostNamed)
	}
	return errors.New("the fabric has no " + safetext.Terminal(text))
}
