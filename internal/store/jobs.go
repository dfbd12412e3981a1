package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"go.uber.org/zap"

	"pmdaib/internal/job"
)

// Jobs keeps the records of jobs. It is safe for concurrent use, and a write that fails changes nothing.
//
// Its file has the buckets of a history of findings, and is pruned in the same way:
//
//	state     format, whole_from and bytes as there; listed_at, a time
//	open      start, number       JSON
//	ended     start, number       end, JSON
//	outlines  end, start, number  ID, user and nodes
type Jobs struct{ database }

const listedAtKey = "listed_at"

// NewJobs opens or creates its file when it is first used, and again after a failure.
func NewJobs(path string, log *zap.Logger) *Jobs {
	j := &Jobs{}
	j.database = database{subject: "jobs", schema: j, path: path, log: log.With(zap.String("file", path)), maxBytes: maxHistoryBytes}
	return j
}

func (*Jobs) begin(tx *bbolt.Tx) error { return createTables(tx, time.Now()) }
func (*Jobs) load(tx *bbolt.Tx) error  { return withTables(tx, func(*tables) {}) }
func (*Jobs) lost() string             { return "the jobs that have ended are lost" }

// Recall returns what was last given to Record as open, and when that was listed.
func (j *Jobs) Recall() (open []*job.Record, listedAt time.Time, err error) {
	err = j.view(func(t *tables) {
		open, listedAt = nil, time.Time{}
		if stored := t.get(t.state, []byte(listedAtKey)); len(stored) == timeSize {
			listedAt = timeAt(stored)
		}
		for _, text := range t.rows(t.open, nil) {
			open = j.appendDecoded(open, text)
		}
	})
	return open, listedAt, err
}

func (j *Jobs) appendDecoded(records []*job.Record, text []byte) []*job.Record {
	record := new(job.Record)
	if err := json.Unmarshal(text, record); err != nil {
		j.log.Warn("a stored job is left out", zap.Error(err))
		return records
	}
	return append(records, record)
}

// encodedJob is a record that is ready to be stored.
type encodedJob struct {
	*job.Record
	key, text []byte
}

// encode returns the records in the order of their keys, which bbolt takes fastest.
func (j *Jobs) encode(records []*job.Record) (encoded []encodedJob) {
	for _, record := range records {
		text, err := json.Marshal(record)
		if err != nil {
			j.log.Error("a job cannot be stored", zap.String("id", record.ID), zap.Error(err))
			continue
		}
		encoded = append(encoded, encodedJob{record, binary.BigEndian.AppendUint32(timeBytes(record.Start), record.Number), text})
	}
	slices.SortStableFunc(encoded, func(a, b encodedJob) int { return bytes.Compare(a.key, b.key) })
	return encoded
}

// Record replaces all open records and adds some final ones, in one transaction. Then
// those that ended more than keep ago are dropped, and as many more as the bound on size requires.
func (j *Jobs) Record(open, final []*job.Record, listedAt time.Time, keep time.Duration) error {
	encodedOpen, encodedFinal := j.encode(open), j.encode(final)
	return j.update(func(t *tables) {
		var stale [][]byte
		for key := range t.rows(t.open, nil) {
			stale = append(stale, bytes.Clone(key))
		}
		for _, key := range stale {
			t.remove(t.open, key)
		}
		for _, r := range encodedOpen {
			t.add(t.open, r.key, r.text)
		}
		for _, r := range encodedFinal {
			t.addEnded(r.key, r.End, r.text, appendText(appendText(appendText(nil, r.ID), r.User), r.Nodes))
		}
		t.setState(listedAtKey, timeBytes(listedAt))
		t.prune(time.Now().Add(-keep), j.maxBytes)
	}, func() {})
}

// Coverage returns how far back the ended jobs are complete.
func (j *Jobs) Coverage() (coverage Coverage, err error) {
	err = j.view(func(t *tables) { coverage = t.coverage() })
	return coverage, err
}

// Ended returns up to most of the final records that ended at some time or later and that
// wanted accepts, the latest first. wanted sees no name, partition or totals, and must keep nothing.
func (j *Jobs) Ended(since time.Time, most int, wanted func(*job.Job) bool) (found []*job.Record, err error) {
	err = j.view(func(t *tables) {
		found = nil
		var outline job.Job
		cursor := t.outlines.Cursor()
		for key, stored := cursor.Last(); key != nil && len(found) < most; key, stored = cursor.Prev() {
			in := outlineReader(t.unseal(key, stored))
			if t.err != nil || timeAt(key).Before(since) {
				return
			}
			outline = job.Job{End: timeAt(key), Start: timeAt(key[timeSize:]), Number: binary.BigEndian.Uint32(key[2*timeSize:]), ID: in.text(), User: in.text(), Nodes: in.text()}
			if !ask(wanted, &outline) {
				continue
			}
			value := t.get(t.ended, key[timeSize:])
			if value == nil {
				t.damaged("a job is missing")
				return
			}
			found = j.appendDecoded(found, value[timeSize:])
		}
	})
	return found, err
}
