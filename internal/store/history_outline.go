package store

import (
	"encoding/binary"
	"time"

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
	ends, behind := f.AllEnds(), f.AllBehind()
	if len(f.MoreHeldUp) > 0 { // Their spells belong to the last of the nodes, so that no name is stored twice.
		behind = nil
		for _, host := range f.AllHeldUp() {
			behind = append(behind, host.End)
		}
	}
	out = appendEnds(appendEnds(out, ends), behind)
	// Earlier releases wrote no more than that, which reads as no times.
	if f.ListsPorts() {
		for _, end := range ends {
			out = appendMoment(out, end.Since)
		}
	}
	out = binary.AppendUvarint(out, uint64(len(f.MoreHeldUp)))
	for _, host := range f.MoreHeldUp {
		out = binary.AppendUvarint(out, uint64(len(host.Spells)))
		for _, spell := range host.Spells {
			out = appendMoment(appendMoment(out, spell.Since), spell.Until)
		}
	}
	return out
}

// appendMoment keeps milliseconds, as findings do, and writes 0 for no time.
func appendMoment(to []byte, at time.Time) []byte {
	return binary.AppendUvarint(to, uint64(max(at.UnixMilli(), 0)))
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
	return withOutline(&finding.Finding{ID: string(key[2*timeSize:]), Since: timeAt(key[timeSize:]), Until: &until}, outline)
}

// withOutline fills in a finding that has only its ID and times.
func withOutline(f *finding.Finding, outline []byte) *finding.Finding {
	in := outlineReader(outline)
	f.Severity, f.Muted = finding.Severity(in.number()), in.number() != 0
	f.Kind, f.Fabric = finding.Kind(in.text()), in.text()
	f.Ends, f.Behind = in.ends(), in.ends()
	if f.ListsPorts() {
		for i := range f.Ends {
			f.Ends[i].Since = in.moment()
		}
	}
	for _, host := range f.Behind[max(len(f.Behind)-in.count(), 0):] {
		spells := make([]finding.Spell, in.count())
		for i := range spells {
			spells[i] = finding.Spell{Since: in.moment(), Until: in.moment()}
		}
		f.MoreHeldUp = append(f.MoreHeldUp, finding.HeldUp{End: host, Spells: spells})
	}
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

func (r *outlineReader) moment() time.Time {
	milliseconds := r.number()
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(milliseconds))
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
