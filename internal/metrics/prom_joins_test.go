package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

func adapterOf(host string) []finding.End {
	return []finding.End{{Name: host + " mlx5_0", Role: fabric.CA}}
}

func hostsOfFindings(open ...*finding.Finding) string {
	view := &View{Metrics: &Metrics{}, swept: []*fabricView{{name: "mlx5_0:1", board: &diagnose.Board{Open: open}}}}
	w := &pageWriter{fetch: &fetch{View: view}}
	w.writeHostsOfFindings(&family{name: "host_info"})
	return string(w.text)
}

func TestAFindingIsJoinedToTheHostsThatItHasNoRoomFor(t *testing.T) {
	f := openFinding(finding.Miscabled, "leaf1", finding.Warning, 0)
	f.Ends, f.MoreEnds, f.Behind, f.MoreBehind = adapterOf("node01"), adapterOf("node02"), adapterOf("node03"), adapterOf("node04")
	for _, name := range []string{"node01", "node02", "node03", "node04"} {
		assert.Contains(t, hostsOfFindings(f), `host_info{fabric="mlx5_0:1",id="miscabled/leaf1",host="`+name+`"} 1`)
	}
}

func TestAHugeFindingLeavesTheNextOneItsHosts(t *testing.T) {
	huge, next := openFinding(finding.Miscabled, "leaf1", finding.Critical, 0), openFinding(finding.Miscabled, "leaf2", finding.Warning, 0)
	for i := range maxMemberships {
		huge.Behind = append(huge.Behind, adapterOf(fmt.Sprint("gpu", i))...)
	}
	next.Ends, next.MoreEnds = adapterOf("node01"), adapterOf("node02")
	page := hostsOfFindings(huge, next)
	assert.True(t, strings.Contains(page, `id="miscabled/leaf2",host="node01"`))
	assert.True(t, strings.Contains(page, `id="miscabled/leaf2",host="node02"`))
	assert.Equal(t, maxMemberships, strings.Count(page, "host_info{"))
}
