package diagnose

import (
	"fmt"
	"hash/crc32"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
	"pmdaib/internal/finding"
)

func sightMiscabling(l *look) {
	for _, mismatch := range l.Miscabling {
		// A switch's collector knows which of its links have been up.
		ends := slices.Concat(mismatch.Peers, mismatch.Ends)
		keeper := ends[max(0, slices.IndexFunc(ends, func(end finding.End) bool { return end.Role == fabric.Switch }))]
		if !l.Config.Share.Owns(keeper.GUID) || mismatch.Missing && slices.ContainsFunc(ends, l.hasBeenUp) {
			continue
		}
		l.sight(finding.Miscabled, cablingID(mismatch), 0, func() finding.Finding {
			f := finding.Finding{Severity: finding.Warning, Text: mismatch.Text, Advice: mismatch.Advice, Evidence: mismatch.Evidence}
			f.Ends, f.MoreEnds = finding.Split(mismatch.Ends)
			f.Behind, f.MoreBehind = finding.Split(mismatch.Behind)
			return f
		})
	}
}

// cablingID goes by name for a planned node of which nothing else is known.
func cablingID(mismatch plan.Mismatch) string {
	if first := mismatch.Ends[0]; first.GUID == 0 {
		return fmt.Sprintf("%s/%08x", finding.Miscabled, crc32.ChecksumIEEE([]byte(first.Name)))
	}
	return finding.IDOf(finding.Miscabled, mismatch.Ends[0].Place())
}

// hasBeenUp reports whether the loss of a port, or of a whole node, is a link that is down.
func (l *look) hasBeenUp(end finding.End) bool {
	for p := range l.portsOf(end.GUID) {
		if p.Expected && (end.Port == 0 || end.Port == p.Number) {
			return true
		}
	}
	return false
}

// cablingIsHidden holds while one of the switches concerned is out of sight.
func cablingIsHidden(l *look, f *finding.Finding) bool {
	return slices.ContainsFunc(f.Ends, func(end finding.End) bool {
		return end.Role == fabric.Switch && l.topology.Node(end.GUID) == nil && l.hasBeenUp(end.Node())
	})
}
