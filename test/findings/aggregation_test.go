package findings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestAnAggregationNodeIsNoHostBehindAFault(t *testing.T) {
	withSHARP := func(s *site, at string) {
		const sharpDeviceID = 0xcf09
		s.fabric.AddNode(sim.NodeSpec{Name: "sharp", DeviceID: sharpDeviceID}).Port(1).Connect(s.fabric.Port(at))
		s.fabric.SetLoad(0)
		s.collect()
	}
	run(t, "a dead switch", sim.Small, func(s *site) {
		withSHARP(s, "leaf3:6")
		s.fabric.Node("leaf3").PowerOff()
		time.Sleep(promptly)
		f := s.expect(nodeID(finding.SwitchDown, s.fabric.Node("leaf3")))[0]
		assert.Equal(s, []string{"node09", "node10", "node11", "node12"}, namesOf(f.Behind))
		assert.Equal(s, []float64{4}, evidence(f, "nodes_cut_off"))
	})
	run(t, "congestion", threeLeaves(mad.HDR, sim.ModelNew), func(s *site) {
		withSHARP(s, "leaf1:3")
		s.incast("node2", "node3 sharp")
		time.Sleep(lasting)
		f := s.expect(s.rootAt("node2"))[0]
		assert.Equal(s, []string{"node3"}, endNames(f.Behind))
		assert.Empty(s, evidence(f, "unmeasured_hosts"))
	})
}
