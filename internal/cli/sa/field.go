package sa

import (
	"fmt"
	"strconv"

	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// cell is one decoded field, ready to print.
type cell struct {
	name, text string
	kind       cellKind
	entries    []cell // of a table
}

type cellKind uint8

const (
	textCell cellKind = iota
	numberCell
	tableCell
	absentCell // left out, except that CSV keeps its column
)

// field decodes one part of a record. Keys have no field, so none can be shown.
type field func(record []byte) cell

// bits places a field, counting from the most significant bit of byte 0.
func bits(offset, width uint16) mad.Field { return mad.Field{Offset: offset, Width: width} }

func number(name string, value uint64) cell {
	return cell{name: name, text: strconv.FormatUint(value, 10), kind: numberCell}
}

// hexadecimal is text even in JSON, whose readers round large numbers.
func hexadecimal(name string, value uint64, width uint16) cell {
	const digits = "0123456789abcdef"
	text := append(make([]byte, 0, 18), "0x"...)
	for shift := int(width-1) &^ 3; shift >= 0; shift -= 4 {
		text = append(text, digits[value>>shift&15])
	}
	return cell{name: name, text: string(text)}
}

func decimal(name string, f mad.Field) field {
	return func(record []byte) cell { return number(name, f.Get(record)) }
}

func hex(name string, f mad.Field) field {
	return func(record []byte) cell { return hexadecimal(name, f.Get(record), f.Width) }
}

// coded is a field whose codes have names. One that has none is shown as it is.
func coded(name string, f mad.Field, nameOf func(code uint64) string) field {
	return func(record []byte) cell {
		code := f.Get(record)
		switch text := nameOf(code); {
		case text != "":
			return cell{name: name, text: text}
		case code == 0:
			return cell{name: name, text: "none"}
		default:
			return cell{name: name, text: fmt.Sprintf("code %d", code)}
		}
	}
}

func gid(name string, firstByte int) field {
	return func(record []byte) cell { return cell{name: name, text: GID(record[firstByte:]).String()} }
}

// text is 64 bytes that any host may have chosen.
func text(name string, firstByte int) field {
	return func(record []byte) cell {
		return cell{name: name, text: safetext.Terminal(mad.Description(record[firstByte:]))}
	}
}

// table is count adjacent values, of which entry may declare some absent.
func table(name string, first mad.Field, count int, entry func(record []byte, index int, value uint64) cell) field {
	return func(record []byte) cell {
		whole := cell{name: name, kind: tableCell}
		for i := range count {
			value := bits(first.Offset+uint16(i)*first.Width, first.Width).Get(record)
			if decoded := entry(record, i, value); decoded.kind != absentCell {
				whole.entries = append(whole.entries, decoded)
			}
		}
		return whole
	}
}

// words is a table of opaque values that leaves out the zeros.
func words(name string, first mad.Field, count int) field {
	return table(name, first, count, func(_ []byte, index int, value uint64) cell {
		if value == 0 {
			return cell{kind: absentCell}
		}
		return hexadecimal(strconv.Itoa(index), value, first.Width)
	})
}

// onlyIf makes a field absent unless flag has the wanted value.
func onlyIf(flag mad.Field, want uint64, f field) field {
	return func(record []byte) cell {
		decoded := f(record)
		if flag.Get(record) != want {
			return cell{name: decoded.name, kind: absentCell}
		}
		return decoded
	}
}
