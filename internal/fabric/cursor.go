package fabric

import (
	"strconv"
	"strings"
)

// cursor walks along one line of text. Each method skips blanks first, and
// consumes nothing else unless it succeeds.
type cursor struct{ rest string }

func (c *cursor) skipBlanks() {
	for c.rest != "" && (c.rest[0] == ' ' || c.rest[0] == '\t') {
		c.rest = c.rest[1:]
	}
}

func (c *cursor) atEnd() bool {
	c.skipBlanks()
	return c.rest == ""
}

// accept consumes prefix, in any letter case.
func (c *cursor) accept(prefix string) bool {
	c.skipBlanks()
	if len(c.rest) < len(prefix) || !strings.EqualFold(c.rest[:len(prefix)], prefix) {
		return false
	}
	c.rest = c.rest[len(prefix):]
	return true
}

func (c *cursor) span(belongs func(byte) bool) string {
	c.skipBlanks()
	end := 0
	for end < len(c.rest) && belongs(c.rest[end]) {
		end++
	}
	taken := c.rest[:end]
	c.rest = c.rest[end:]
	return taken
}

func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }

// letters consumes a keyword, and returns it in lower case.
func (c *cursor) letters() string { return strings.ToLower(c.span(isLetter)) }

// word consumes letters and digits.
func (c *cursor) word() string {
	return c.span(func(b byte) bool { return isDigit(b) || isLetter(b) })
}

// decimal consumes a number that fits in the given number of bits.
func (c *cursor) decimal(bits int) (uint64, bool) {
	ahead := *c
	value, err := strconv.ParseUint(ahead.span(isDigit), 10, bits)
	if err != nil {
		return 0, false
	}
	*c = ahead
	return value, true
}

// hex consumes a hexadecimal number, with or without 0x.
func (c *cursor) hex() (uint64, bool) {
	ahead := *c
	ahead.accept("0x")
	value, err := strconv.ParseUint(ahead.word(), 16, 64)
	if err != nil {
		return 0, false
	}
	*c = ahead
	return value, true
}

// enclosed consumes text between two marks, and returns a cursor over it.
func (c *cursor) enclosed(open, shut string) (cursor, bool) {
	ahead := *c
	if !ahead.accept(open) {
		return cursor{}, false
	}
	inside, rest, found := strings.Cut(ahead.rest, shut)
	if found {
		c.rest = rest
	}
	return cursor{inside}, found
}

// portNumber consumes "[12]", and the "[ext 3]" of a chassis after it.
func (c *cursor) portNumber() (number int, ok bool) {
	ahead := *c
	inside, _ := ahead.enclosed("[", "]")
	value, ok := inside.decimal(16)
	if !ok || !inside.atEnd() {
		return 0, false
	}
	*c = ahead
	if inside, found := ahead.enclosed("[", "]"); found && inside.accept("ext") {
		*c = ahead
	}
	return int(value), true
}

// numberAfter consumes a keyword and the decimal number after it.
func (c *cursor) numberAfter(keyword string, bits int) (uint64, bool) {
	if !c.accept(keyword) {
		return 0, false
	}
	return c.decimal(bits)
}
