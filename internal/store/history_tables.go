package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"pmdaib/internal/finding"
)

// A history has four buckets. Each value ends in a CRC-32 of its key and itself.
//
//	state     format      the version, as one byte. Every later format must keep this row.
//	          whole_from  a time
//	          lost        one byte, if whole_from is later than the first making because something was dropped or damaged
//	          bytes       the size of the other three buckets' keys and values
//	          memory      JSON
//	          mutes       JSON
//	open      since, ID         JSON
//	ended     since, ID         until, JSON
//	outlines  until, since, ID  an outline of the ended finding
//
// Queries and pruning go through the outlines, which are small and in the order of ending.
// The file of [Jobs] has the same buckets and the same version.
const historyFormat = 1

const (
	formatKey    = "format"
	wholeFromKey = "whole_from"
	lostKey      = "lost"
	bytesKey     = "bytes"
	memoryKey    = "memory"
	mutesKey     = "mutes"
)

var bucketNames = []string{"state", "open", "ended", "outlines"}

// tables is the buckets as one transaction sees them. It remembers its first
// error, so that a series of steps needs one check at the end.
type tables struct {
	state, open, ended, outlines *bbolt.Bucket

	bytes uint64
	err   error
}

func isBlank(db *bbolt.DB) (blank bool) {
	_ = db.View(func(tx *bbolt.Tx) error { // The next transaction meets any error again.
		first, _ := tx.Cursor().First()
		blank = first == nil
		return nil
	})
	return blank
}

func bucketsOf(tx *bbolt.Tx) *tables {
	bucket := func(i int) *bbolt.Bucket { return tx.Bucket([]byte(bucketNames[i])) }
	return &tables{state: bucket(0), open: bucket(1), ended: bucket(2), outlines: bucket(3)}
}

func createTables(tx *bbolt.Tx, now time.Time) error {
	for _, name := range bucketNames {
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	t := bucketsOf(tx)
	t.setState(formatKey, []byte{historyFormat})
	t.setState(wholeFromKey, timeBytes(now))
	t.setState(bytesKey, make([]byte, 8))
	return t.err
}

// withTables runs work on a history of today's format.
func withTables(tx *bbolt.Tx, work func(*tables)) error {
	t := bucketsOf(tx)
	if t.state == nil {
		return fmt.Errorf("%w: it has no version", errDamaged)
	}
	if t.needState(formatKey, 1)[0] > historyFormat {
		return ErrHistoryTooNew
	}
	if t.open == nil || t.ended == nil || t.outlines == nil {
		return fmt.Errorf("%w: a bucket is missing", errDamaged)
	}
	// Findings arrive nearly in the order of their keys, so room left in a page would stay empty.
	t.ended.FillPercent, t.outlines.FillPercent = 0.95, 0.95
	t.bytes = binary.BigEndian.Uint64(t.needState(bytesKey, 8))
	work(t)
	if tx.Writable() {
		t.setState(bytesKey, binary.BigEndian.AppendUint64(nil, t.bytes))
	}
	return t.err
}

func (t *tables) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *tables) damaged(how string) { t.fail(fmt.Errorf("%w: %s", errDamaged, how)) }

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(value), checksum(key, value))
}

// unseal returns a stored value without its checksum, or nil if it is absent or damaged.
func (t *tables) unseal(key, stored []byte) []byte {
	if stored == nil {
		return nil
	}
	end := len(stored) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(key, stored[:end]) {
		t.damaged("a record fails its checksum")
		return nil
	}
	return stored[:end]
}

func (t *tables) get(bucket *bbolt.Bucket, key []byte) []byte { return t.unseal(key, bucket.Get(key)) }

// rows yields a bucket's keys and values from some key on, and stops at damage.
func (t *tables) rows(bucket *bbolt.Bucket, from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		cursor := bucket.Cursor()
		for key, stored := cursor.Seek(from); key != nil; key, stored = cursor.Next() {
			value := t.unseal(key, stored)
			if t.err != nil || !yield(key, value) {
				return
			}
		}
	}
}

// add stores a value under a key that the bucket does not have.
func (t *tables) add(bucket *bbolt.Bucket, key, value []byte) {
	stored := seal(key, value)
	t.fail(bucket.Put(key, stored))
	t.bytes += uint64(len(key) + len(stored))
}

func (t *tables) remove(bucket *bbolt.Bucket, key []byte) {
	if stored := bucket.Get(key); stored != nil {
		t.bytes -= uint64(len(key) + len(stored))
		t.fail(bucket.Delete(key))
	}
}

func (t *tables) setState(key string, value []byte) {
	t.fail(t.state.Put([]byte(key), seal([]byte(key), value)))
}

// needState returns a row that every history has, or else zeroes.
func (t *tables) needState(key string, size int) []byte {
	value := t.get(t.state, []byte(key))
	if len(value) != size {
		t.damaged("it has no " + key)
		return make([]byte, size)
	}
	return value
}

// Coverage says how far back a history can be believed.
type Coverage struct {
	// WholeFrom is the time from which it lacks nothing.
	WholeFrom time.Time
	// Lost says that it once held more. Otherwise it was first made at that time.
	Lost bool
}

// LostSince reports whether something that ended at a time or later may have been lost.
func (c Coverage) LostSince(since time.Time) bool { return c.Lost && c.WholeFrom.After(since) }

func (t *tables) coverage() Coverage {
	return Coverage{WholeFrom: timeAt(t.needState(wholeFromKey, timeSize)), Lost: t.get(t.state, []byte(lostKey)) != nil}
}

func (t *tables) noteLoss() { t.setState(lostKey, []byte{1}) }

// A time is its seconds and nanoseconds, in a form that sorts as times do, even before 1970.
const (
	timeSize = 12
	signBit  = 1 << 63
)

func timeBytes(at time.Time) []byte {
	seconds := binary.BigEndian.AppendUint64(nil, uint64(at.Unix())^signBit)
	return binary.BigEndian.AppendUint32(seconds, uint32(at.Nanosecond()))
}

func timeAt(from []byte) time.Time {
	return time.Unix(int64(binary.BigEndian.Uint64(from)^signBit), int64(binary.BigEndian.Uint32(from[8:])))
}

// keyOf names one occurrence of a finding.
func keyOf(f *finding.Finding) []byte { return append(timeBytes(f.Since), f.ID...) }
