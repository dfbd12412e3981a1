package diagnose

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
)

func TestAListOfAnEarlierReleaseIsNoNewsAndGivesItsPortsItsTime(t *testing.T) {
	ports := []finding.End{{GUID: 1, Port: 1}, {GUID: 1, Port: 2}}
	stored := &finding.Finding{ID: finding.ListID(finding.LinkDown), Kind: finding.LinkDown, Since: time.Unix(1000, 0), Ends: ports}
	l := &look{tracker: New([]*finding.Finding{stored}, nil)}
	assert.Equal(t, stored.Since, l.membersOf(stored.ID)[ports[1].Place()].Since)
	assert.Equal(t, stored.Since, l.lastJoining(stored.ID, ports, nil).At)
}

func TestWhatAFindingHasNoRoomForOutlastsARestart(t *testing.T) {
	stored := finding.Finding{ID: "miscabled/leaf1", Kind: finding.Miscabled}
	whole, before := stored, New(nil, nil)
	whole.MoreEnds, whole.MoreBehind = []finding.End{{GUID: 1}}, []finding.End{{GUID: 2}}
	before.open[whole.ID] = &whole
	assert.Equal(t, &whole, New([]*finding.Finding{&stored}, before.Memory(time.Time{})).open[whole.ID])
}

func TestAScopeCopiesNoLongList(t *testing.T) {
	f, scope := &finding.Finding{Kind: finding.SwitchDown, Ends: []finding.End{{GUID: 1}}}, &Scope{}
	f.Behind, f.MoreBehind = finding.Split(make([]finding.End, 2*finding.MaxBehind))
	assert.Zero(t, testing.AllocsPerRun(10, func() { scope.Covers(f) }))
}
