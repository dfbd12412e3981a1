package jobs

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/store"
)

func TestAFeederMayBeOnAHostThatAFindingHasNoRoomFor(t *testing.T) {
	now := time.Now()
	running := &job.Record{Job: job.Job{ID: "17", Number: 17, Nodes: "node02", Start: now.Add(-time.Hour)}}
	tracker := &Tracker{store: store.NewJobs(filepath.Join(t.TempDir(), "jobs"), zap.NewNop())}
	defer tracker.store.Close()
	tracker.published.Store(&state{board: &ledger.Board{Jobs: []*ledger.Entry{{Record: running}}}})
	f := &finding.Finding{
		Kind:   finding.Congestion,
		Behind: []finding.End{{Name: "node01", Role: fabric.CA}}, MoreBehind: []finding.End{{Name: "node02", Role: fabric.CA}},
	}
	found, err := tracker.feeders(f, nil, now.Add(-time.Minute), now)
	require.NoError(t, err)
	assert.Equal(t, []feeder{{Record: running, hosts: []string{"node02"}}}, found)
}
