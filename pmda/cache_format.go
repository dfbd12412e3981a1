package pmda

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// libpcp_pmda gives up on a file at a line of 1024 bytes.
const maxCacheLine = 1022

// parseHeader returns the highest number allowed. The header holds the version,
// the way of choosing numbers and, from version 2, that limit. The way is
// ignored, because the only other one reuses numbers.
func parseHeader(line string) (largest int64, ok bool) {
	fields := strings.Fields(line)
	if len(fields) == 3 && fields[0] == "2" {
		limit, err := strconv.ParseUint(fields[2], 10, 31)
		return int64(limit), err == nil
	}
	return math.MaxInt32, len(fields) == 2 && fields[0] == "1"
}

// record is one line of a cache: "number time [key] name", where the key is optional.
type record struct {
	number int32 // or NoInstance, if even that cannot be read
	// word is the first word of the name, or "" if the line is damaged.
	word string
	// wordStart is where word begins in the line.
	wordStart int
}

func parseRecord(line string) record {
	field, rest := cutField(line)
	number, err := strconv.ParseUint(field, 10, 31)
	if err != nil {
		return record{number: NoInstance}
	}
	stamp, rest := cutField(rest)
	if strings.HasPrefix(rest, "[") {
		_, rest = cutField(rest)
	}
	_, err = strconv.ParseUint(stamp, 10, 64)
	// With nothing after it, "port1" may be what is left of "port12".
	mayBeCut := !strings.HasSuffix(rest, "\n") && !strings.Contains(rest, " ")
	word := firstWord(strings.TrimRightFunc(rest, unicode.IsSpace))
	if err != nil || mayBeCut || len(line) > maxCacheLine+1 || !isStorable(word) {
		return record{number: int32(number)}
	}
	return record{number: int32(number), word: word, wordStart: len(line) - len(rest)}
}

// retiredPrefix and its own number name a record that only keeps that number
// out of use. To libpcp_pmda it is an instance like any other.
const retiredPrefix = "retired-"

func retiredName(number int32) string { return retiredPrefix + strconv.Itoa(int(number)) }

func (r record) isRetired() bool {
	return strings.HasPrefix(r.word, retiredPrefix) && r.word == retiredName(r.number)
}

func cutField(text string) (field, rest string) {
	text = strings.TrimLeft(text, " \t")
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return text[:end], strings.TrimLeft(text[end:], " \t")
	}
	return text, ""
}

// isStorable reports whether a word reads back from a record unchanged.
func isStorable(word string) bool {
	const longestPrefix = len("2147483647 9223372036854775807 ")
	return word != "" && word[0] != '[' && len(word) <= maxCacheLine-longestPrefix &&
		word == strings.TrimSpace(word) && !strings.ContainsAny(word, "\x00\n")
}
