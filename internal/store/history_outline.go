package store

import (
	"encoding/binary"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/mad"
)

// An outline is what a query needs to choose and rank a finding. It is a series
// of varints and counted strings, which decodes many times faster than JSON. It also has the ends that the finding has no room for.
func outlineOf(f *finding.Finding) []byte {
	var muted byte
	if f.Muted {
		muted = 1
	}
	out := appendText([]byte{byte(f.Severity), muted}, string(f.Kind))
	out = appendText(out, f.Fabric)
	return appendEnds(appendEnds(out, f.AllEnds()), f.AllBehind())
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

func appendEnds(to []byte, ends []finding.End) []byte {
	to = binary.AppendUvarint(to, uint64(len(ends)))
	for _, end := range ends {
		to = binary.AppendUvarint(to, uint64(end.GUID))
		to = binary.AppendUvarint(to, uint64(end.Port))
		to = appendText(to, string(end.Role))
		to = appendText(appendText(to, end.Name), end.Label)
	}
	return to
}

// readOutline returns a finding that shares no memory with the file.
func readOutline(key, outline []byte) *finding.Finding {
	until := timeAt(key)
	f := &finding.Finding{ID: string(key[2*timeSize:]), Since: timeAt(key[timeSize:]), Until: &until}
	in := outlineReader(outline)
	f.Severity, f.Muted = finding.Severity(in.number()), in.number() != 0
	f.Kind, f.Fabric = finding.Kind(in.text()), in.text()
	f.Ends, f.Behind = in.ends(), in.ends()
	return f
}

// outlineReader is what is left to read. It gives zeroes past the end.
type outlineReader []byte

func (r *outlineReader) number() uint64 {
	number, size := binary.Uvarint(*r)
	*r = (*r)[max(size, 0):]
	return number
}

// count reads a number of things, of which each takes at least a byte.
func (r *outlineReader) count() int {
	count := r.number()
	return int(min(count, uint64(len(*r))))
}

func (r *outlineReader) text() string {
	size := r.count()
	text := string((*r)[:size])
	*r = (*r)[size:]
	return text
}

func (r *outlineReader) ends() []finding.End {
	count := r.count()
	if count == 0 {
		return nil
	}
	ends := make([]finding.End, count)
	for i := range ends {
		ends[i] = finding.End{GUID: mad.GUID(r.number()), Port: uint8(r.number()), Role: fabric.Role(r.text()), Name: r.text(), Label: r.text()}
	}
	return ends
}
