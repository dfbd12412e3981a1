package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/job"
	"pmdaib/internal/testutil/testenv"
)

const century = 100 * 365 * 24 * time.Hour

var firstStart = time.Date(2027, 1, 2, 3, 0, 0, 0, time.UTC)

// sampleJob has every field set. It starts so many minutes after firstStart, and runs for one.
func sampleJob(minute int) *job.Record {
	start := firstStart.Add(time.Duration(minute) * time.Minute)
	return &job.Record{
		Job:  job.Job{ID: fmt.Sprint("4200_", minute), Number: uint32(4242 + minute), User: "ada", Name: "train", Partition: "all", Nodes: "gpu[01-04]", Start: start, End: start.Add(time.Minute)},
		Seen: start.Add(time.Second), Vanished: true, Final: true, Shared: "gpu01", Unseen: "gpu04",
		Totals: job.Totals{InBytes: 1<<60 + 1, OutBytes: 2, Counted: 170, Due: 180, Stalled: 1.5, Judged: 160},
	}
}

func runningJob(minute int) *job.Record {
	record := sampleJob(minute)
	record.End, record.Vanished, record.Final = time.Time{}, false, false
	return record
}

func jobsAt(t *testing.T, path string) *Jobs {
	j := NewJobs(path, zap.NewNop())
	t.Cleanup(func() { assert.NoError(t, j.Close()) })
	return j
}

func allEnded(t *testing.T, j *Jobs) []*job.Record {
	found, err := j.Ended(time.Time{}, 1000, func(*job.Job) bool { return true })
	require.NoError(t, err)
	return found
}

func TestTheReleasedJobsOpenWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs")
	require.NoError(t, os.WriteFile(path, bytesOf(t, testenv.Data("released/v3/state/infiniband.jobs")), 0o600))
	j := jobsAt(t, path)
	open, listedAt, err := j.Recall()
	require.NoError(t, err)
	assert.Equal(t, []*job.Record{runningJob(2)}, open)
	assert.True(t, listedAt.Equal(firstStart.Add(time.Hour)))
	assert.Equal(t, []*job.Record{sampleJob(1), sampleJob(0)}, allEnded(t, j))
}

func TestARecordReplacesTheOpenJobsAndAnyEarlierEnd(t *testing.T) {
	j := jobsAt(t, filepath.Join(t.TempDir(), "jobs"))
	require.NoError(t, j.Record([]*job.Record{runningJob(1), runningJob(2)}, []*job.Record{sampleJob(0)}, firstStart, century))
	later := sampleJob(0)
	later.End = later.End.Add(time.Hour)
	require.NoError(t, j.Record([]*job.Record{runningJob(2)}, []*job.Record{sampleJob(1), later}, firstStart, century))
	open, _, err := j.Recall()
	require.NoError(t, err)
	assert.Equal(t, []*job.Record{runningJob(2)}, open)
	assert.Equal(t, []*job.Record{later, sampleJob(1)}, allEnded(t, j))
}

func TestTheOldestJobsMakeRoom(t *testing.T) {
	j := jobsAt(t, filepath.Join(t.TempDir(), "jobs"))
	j.maxBytes = 10 << 10
	var many []*job.Record
	for minute := range 100 {
		many = append(many, sampleJob(minute))
	}
	require.NoError(t, j.Record(nil, many, firstStart, century))
	kept := allEnded(t, j)
	assert.InDelta(t, 22, len(kept), 5)
	assert.Equal(t, sampleJob(99), kept[0])
}

func TestDamagedJobsAreSetAside(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs")
	require.NoError(t, os.WriteFile(path, []byte("not a database"), 0o600))
	j := jobsAt(t, path)
	require.NoError(t, j.Record(nil, []*job.Record{sampleJob(0)}, firstStart, century))
	assert.Len(t, allEnded(t, j), 1)
	assert.Equal(t, "not a database", string(bytesOf(t, path+".damaged")))
}
