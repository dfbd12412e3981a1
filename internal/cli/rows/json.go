package rows

import (
	"encoding/json"
	"io"
	"iter"
)

// WriteJSON prints an array, with each row as an object on a line of its own.
func WriteJSON(w io.Writer, rows iter.Seq[Row]) error {
	return stream(w, rows, "[", ",", "\n]\n", func(out []byte, row Row) []byte {
		return appendValue(append(out, '\n'), new(Object(row)))
	})
}

// WriteObject prints an answer that is one object, indented.
func WriteObject[T any](w io.Writer, answer T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(answer)
}

// MarshalJSON returns an object whose members keep the row's order, as those of a map would not.
func (r Row) MarshalJSON() ([]byte, error) { return appendValue(nil, new(Object(r))), nil }

func appendValue(out []byte, v *Value) []byte {
	switch v.kind {
	case absentKind, noneKind:
		return append(out, "null"...)
	case textKind:
		return appendString(out, v.text)
	case hexKind, timeKind:
		return appendPlain(out, v.text)
	case listKind:
		return append(appendParts(append(out, '['), v), ']')
	case objectKind:
		return append(appendParts(append(out, '{'), v), '}')
	}
	return append(out, v.text...)
}

func appendParts(out []byte, v *Value) []byte {
	start := len(out)
	for i := range v.parts {
		part := &v.parts[i]
		if part.Value.kind == absentKind {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if v.kind == objectKind {
			out = append(appendString(out, part.Key), ':')
		}
		out = appendValue(out, &part.Value)
	}
	return out
}

// appendString leaves all escaping to encoding/json. Strings that need none
// bypass it, as the nodes of a large fabric hold a million of them.
func appendString(out []byte, s string) []byte {
	for _, b := range []byte(s) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(out, quoted...)
		}
	}
	return appendPlain(out, s)
}

func appendPlain(out []byte, s string) []byte { return append(append(append(out, '"'), s...), '"') }
