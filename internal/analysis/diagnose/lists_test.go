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
