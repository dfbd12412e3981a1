package sa

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// field is one part of a record. Secret keys have no field, so none can be shown.
type field struct {
	name   string
	decode func(record []byte) rows.Value
}

// bits places a field, counting from the most significant bit of byte 0.
func bits(offset, width uint16) mad.Field { return mad.Field{Offset: offset, Width: width} }

// hexadecimal shows as many digits as a value of so many bits can have.
func hexadecimal(value uint64, width uint16) rows.Value { return rows.Hex(value, int(width+3)/4) }

func decimal(name string, f mad.Field) field {
	return field{name, func(record []byte) rows.Value { return rows.Number(f.Get(record)) }}
}

func hex(name string, f mad.Field) field {
	return field{name, func(record []byte) rows.Value { return hexadecimal(f.Get(record), f.Width) }}
}

// coded is a field whose codes have names.
func coded(name string, f mad.Field, nameOf func(code uint64) string) field {
	return field{name, func(record []byte) rows.Value { return named(f.Get(record), nameOf) }}
}

// named shows a code without a name as a number.
func named(code uint64, nameOf func(code uint64) string) rows.Value {
	switch text := nameOf(code); {
	case text != "":
		return rows.Text(text)
	case code == 0:
		return rows.Text("none")
	default:
		return rows.Text(fmt.Sprintf("code %d", code))
	}
}

func gid(name string, firstByte int) field {
	return field{name, func(record []byte) rows.Value { return rows.Text(GID(record[firstByte:]).String()) }}
}

// text is 64 bytes that any host may have chosen.
func text(name string, firstByte int) field {
	return field{name, func(record []byte) rows.Value { return rows.Text(mad.Description(record[firstByte:])) }}
}

// entryDecoder decodes one entry of a table. An entry that is not in use is [rows.Absent].
type entryDecoder func(record []byte, index int, entry uint64) (key string, value rows.Value)

// table is count adjacent entries, of which it lists those in use.
func table(name string, first mad.Field, count int, decode entryDecoder) field {
	var entries rows.Row // Each record is printed before the next is decoded.
	return field{name, func(record []byte) rows.Value {
		entries = entries[:0]
		for i := range count {
			entry := bits(first.Offset+uint16(i)*first.Width, first.Width).Get(record)
			if key, value := decode(record, i, entry); !value.IsAbsent() {
				entries.Add(key, value)
			}
		}
		return rows.Object(entries)
	}}
}

// words is a table of opaque values that leaves out the zeros.
func words(name string, first mad.Field, count int) field {
	return table(name, first, count, func(_ []byte, index int, word uint64) (string, rows.Value) {
		if word == 0 {
			return "", rows.Absent
		}
		return strconv.Itoa(index), hexadecimal(word, first.Width)
	})
}

// everyEntry is a table that lists one part of each entry.
func everyEntry(name string, first mad.Field, count int, shift, mask uint64) field {
	return table(name, first, count, func(_ []byte, index int, entry uint64) (string, rows.Value) {
		return strconv.Itoa(index), rows.Number(entry >> shift & mask)
	})
}

// appendMembers adds the numbers of a mask's bits, of which the lowest stands for first.
func appendMembers(numbers []string, mask, first uint64) []string {
	for number := first; mask != 0; number, mask = number+1, mask>>1 {
		if mask&1 != 0 {
			numbers = append(numbers, strconv.FormatUint(number, 10))
		}
	}
	return numbers
}

func numberList(numbers []string) rows.Value {
	return rows.Text(cmp.Or(strings.Join(numbers, ","), "none"))
}

// onlyIf makes a field absent unless flag has the wanted value.
func onlyIf(flag mad.Field, want uint64, f field) field {
	return onlyWhen(func(record []byte) bool { return flag.Get(record) == want }, f)
}

func onlyWhen(applies func(record []byte) bool, f field) field {
	return field{f.name, func(record []byte) rows.Value {
		if !applies(record) {
			return rows.Absent
		}
		return f.decode(record)
	}}
}
