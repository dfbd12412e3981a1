package hostlist

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Numbers is what one pair of brackets holds, such as 003-006,009.
type Numbers struct{ spans []span }

// A span is a run of numbers, which zeros pad to a width.
type span struct {
	first, last uint64
	width       int
}

func (s span) format(number uint64) string {
	digits := strconv.FormatUint(number, 10)
	return strings.Repeat("0", max(0, s.width-len(digits))) + digits
}

// ParseNumbers reads the text between a pair of brackets.
func ParseNumbers(text string) (Numbers, error) {
	var numbers Numbers
	for item := range strings.SplitSeq(text, ",") {
		s, err := parseSpan(strings.TrimSpace(item))
		if err != nil {
			return Numbers{}, err
		}
		numbers.spans = append(numbers.spans, s)
	}
	return numbers, nil
}

func parseSpan(text string) (span, error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	}
	first, firstErr := strconv.ParseUint(low, 10, 64)
	last, lastErr := strconv.ParseUint(high, 10, 64)
	switch {
	case firstErr != nil || lastErr != nil || max(len(low), len(high)) > maxDigits:
		return span{}, fmt.Errorf("%.40q in brackets: want a number or a range, such as 7 or 003-006", text)
	case first > last:
		return span{}, fmt.Errorf("the range %s runs backwards", text)
	}
	return span{first, last, len(low)}, nil
}

// Contains reports whether digits is one of the numbers, padded as it is there:
// 003-006 holds 004, but not 4.
func (n Numbers) Contains(digits string) bool {
	number, err := strconv.ParseUint(digits, 10, 64)
	return err == nil && slices.ContainsFunc(n.spans, func(s span) bool {
		return s.first <= number && number <= s.last && s.format(number) == digits
	})
}
