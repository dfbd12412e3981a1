package metrics

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

func TestAFindingIsJoinedToTheHostsThatItHasNoRoomFor(t *testing.T) {
	host := func(name string) []finding.End { return []finding.End{{Name: name + " mlx5_0", Role: fabric.CA}} }
	f := openFinding(finding.Miscabled, "leaf1", finding.Warning, 0)
	f.Ends, f.MoreEnds, f.Behind, f.MoreBehind = host("node01"), host("node02"), host("node03"), host("node04")
	view := &View{Metrics: &Metrics{}, swept: []*fabricView{{name: "mlx5_0:1", board: &diagnose.Board{Open: []*finding.Finding{f}}}}}
	w := &pageWriter{fetch: &fetch{View: view}}
	w.writeHostsOfFindings(&family{name: "host_info"})
	for _, name := range []string{"node01", "node02", "node03", "node04"} {
		assert.Contains(t, string(w.text), `host_info{fabric="mlx5_0:1",id="miscabled/leaf1",host="`+name+`"} 1`)
	}
}
