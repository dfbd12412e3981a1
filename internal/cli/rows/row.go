// Package rows prints the answers of subcommands as text, JSON or CSV.
//
// A [Row] is a list of named values, in the order in which they are shown. A
// sequence of rows is printed by [WriteBlocks], [WriteLines], [WriteJSON] or
// [WriteCSV], none of which keeps a row, so a sequence may reuse one. An answer
// of several parts, or one that is shown in columns, is a [Document].
//
// Integers are exact in every form, and text can neither control a terminal nor
// run as a spreadsheet's formula.
package rows

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"pmdaib/internal/text/safetext"
)

// Row is one record.
type Row []Field

// Field is one named value. Its key is the program's own word, never foreign text.
type Field struct {
	Key   string
	Value Value
}

// Add appends a field.
func (r *Row) Add(key string, value Value) { *r = append(*r, Field{key, value}) }

// Value is what a field holds. The zero Value is [Absent].
type Value struct {
	kind  kind
	text  string
	parts Row // of an object, or of a list, whose keys are empty
}

type kind uint8

const (
	absentKind kind = iota
	noneKind
	textKind
	hexKind
	numberKind
	percentKind
	boolKind
	timeKind
	listKind
	objectKind
)

var (
	// None is a value that is not known. It is "-" in text, null in JSON and
	// empty in CSV, so that it is never taken for 0.
	None = Value{kind: noneKind}
	// Absent marks a field that does not apply to its row. JSON and blocks of
	// text leave the field out, and forms with columns show it as [None].
	Absent = Value{}
)

// Integer is any type that [Number] takes.
type Integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Number is an integer, with all of its digits.
func Number[T Integer](n T) Value {
	if n < 0 {
		return Value{kind: numberKind, text: strconv.FormatInt(int64(n), 10)}
	}
	return Value{kind: numberKind, text: strconv.FormatUint(uint64(n), 10)}
}

// Decimal is a number that may have a fraction. One that is not finite is [None].
func Decimal(n float64) Value { return finite(numberKind, n, -1) }

// Percent is a number with one decimal place, which text follows with "%".
func Percent(n float64) Value { return finite(percentKind, n, 1) }

func finite(kind kind, n float64, places int) Value {
	return Value{kind: kind, text: strconv.FormatFloat(n, 'f', places, 64)}.When(!math.IsNaN(n) && !math.IsInf(n, 0))
}

// Hex is a mask or an identifier, padded with zeros to so many digits. It is a
// string even in JSON, because many readers of JSON round large numbers.
func Hex(n uint64, digits int) Value {
	const prefix, most = "0x", 16
	var text [len(prefix) + most]byte
	hex.Encode(text[len(prefix):], binary.BigEndian.AppendUint64(make([]byte, 0, 8), n))
	start := most - min(most, max(1, digits, (bits.Len64(n)+3)/4))
	copy(text[start:], prefix)
	return Value{kind: hexKind, text: string(text[start:])}
}

// Bool is "yes" or "no", except in JSON.
func Bool(b bool) Value { return Value{kind: boolKind, text: strconv.FormatBool(b)} }

// Text is a string that anybody may have chosen. See [safetext.Terminal].
func Text(s string) Value { return Value{kind: textKind, text: safetext.Terminal(s)} }

// List is an array in JSON, and elsewhere its items with spaces between them.
func List[T any](items []T, value func(T) Value) Value {
	parts := make(Row, len(items))
	for i, item := range items {
		parts[i].Value = value(item)
	}
	return Value{kind: listKind, parts: parts}
}

// Object is a row within a row. [WriteBlocks] indents it, and a column shows it as a [List].
func Object(row Row) Value { return Value{kind: objectKind, parts: row} }

// When returns the value if it is known, and otherwise [None].
func (v Value) When(known bool) Value {
	if known {
		return v
	}
	return None
}

// IsAbsent reports whether the value is [Absent].
func (v Value) IsAbsent() bool { return v.kind == absentKind }

// String returns the value as a person sees it, on one line.
func (v Value) String() string {
	switch v.kind {
	case absentKind, noneKind:
		return "-"
	case percentKind:
		return v.text + "%"
	case timeKind:
		return v.timeText()
	case boolKind:
		if v.text == "true" {
			return "yes"
		}
		return "no"
	case listKind, objectKind:
		return v.parts.join(" ")
	}
	return v.text
}

func (r Row) join(separator string) string {
	texts := make([]string, len(r))
	for i, field := range r {
		texts[i] = field.Value.String()
	}
	return strings.Join(texts, separator)
}
