package jobs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/config"
	"pmdaib/internal/job"
	served "pmdaib/internal/serve/jobs"
	"pmdaib/mad"
)

var start = time.Date(2027, 1, 2, 3, 0, 0, 0, time.Local)

func ended(totals job.Totals) *job.Record {
	return &job.Record{
		Job:   job.Job{ID: "4242", Number: 4242, User: "ada", Name: "=train", Partition: "all", Nodes: "gpu[1-4]", Start: start, End: start.Add(100 * time.Second)},
		Final: true, Totals: totals,
	}
}

func TestTheTotalsOfCollectorsAddUpOnlyIfTheyReadOtherPorts(t *testing.T) {
	answer := func(fabric mad.GUID, index, count int, unseen string) *served.Answer {
		record := ended(job.Totals{InBytes: 1000, Counted: 200, Due: 200})
		record.Unseen = unseen
		return &served.Answer{Jobs: []*job.Record{record}, Fabrics: []mad.GUID{fabric}, Share: config.Share{Index: index, Count: count}}
	}
	for name, c := range map[string]struct {
		answers      []*served.Answer
		bytes        uint64
		coverage     float64
		unseen, note string
	}{
		"both shares":     {[]*served.Answer{answer(1, 1, 2, "gpu[1-2,4]"), answer(1, 2, 2, "gpu[3-4]")}, 2000, 1, "gpu4", ""},
		"two fabrics":     {[]*served.Answer{answer(1, 1, 1, ""), answer(2, 1, 1, "")}, 2000, 1, "", ""},
		"one share":       {[]*served.Answer{answer(1, 1, 2, "")}, 1000, 0.5, "", "of 1 shares out of 2"},
		"the same, twice": {[]*served.Answer{answer(1, 1, 1, ""), answer(1, 1, 1, "")}, 1000, 1, "", "read the same ports"},
	} {
		list := combine(c.answers)
		require.Len(t, list.Jobs, 1, name)
		assert.Equal(t, []any{c.bytes, c.coverage, c.unseen}, []any{list.Jobs[0].InBytes, list.Jobs[0].Coverage(), list.Jobs[0].Unseen}, name)
		assert.Equal(t, c.note == "", len(list.Notes) == 0, name)
		assert.Contains(t, strings.Join(list.Notes, " "), c.note, name)
	}
}

func TestWhatWasNotCountedIsNoZero(t *testing.T) {
	unwatched := ended(job.Totals{Due: 400})
	var out strings.Builder
	require.NoError(t, rows.WriteJSON(&out, (&List{Jobs: []*job.Record{unwatched}}).Rows()))
	assert.JSONEq(t, `[{"id": "4242", "user": "ada", "name": "=train", "partition": "all", "state": "ended",
		"start": "`+start.Format(time.RFC3339)+`", "end": "`+unwatched.End.Format(time.RFC3339)+`", "end_estimated": false, "nodes": "gpu[1-4]",
		"in_bytes": null, "out_bytes": null, "stall_percent": null, "counted_percent": 0, "shared": false, "shared_nodes": "", "unseen_nodes": ""}]`, out.String())
}

func TestTheTextSaysWhatIsAmissWithTheTotals(t *testing.T) {
	whole := ended(job.Totals{InBytes: 999_990, OutBytes: 12, Counted: 400, Due: 400, Stalled: 50, Judged: 400})
	doubtful := ended(job.Totals{InBytes: 2.5e12, Counted: 300, Due: 400})
	doubtful.Shared, doubtful.Unseen, doubtful.Vanished, doubtful.Final = "gpu1", "gpu4", true, false
	var out strings.Builder
	require.NoError(t, (&List{Jobs: []*job.Record{whole, doubtful}}).WriteText(&out, start))
	lines := strings.Split(out.String(), "\n")
	assert.Regexp(t, `^4242 +ada +ended +2027-01-02 03:00:00 \S+ +1m40s +gpu\[1-4\] +1.0 MB +12 B +12.5% +=train +-$`, lines[1])
	assert.Regexp(t, `ending .* 2.5 TB +0 B +- +=train +shared gpu1; unseen gpu4; counted 75.0%; end estimated$`, lines[2])
	assert.Len(t, lines, 5+len(remarks))
}
