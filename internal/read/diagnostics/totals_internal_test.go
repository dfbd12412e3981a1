package diagnostics

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/carry"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestTheReleasedLastReadingsOpenWhole(t *testing.T) {
	want := &totals{}
	want.bits.Add(carry.Reading{}, new(uint64(1<<50)), new(uint64(7)), new(uint64(0)))
	want.bins.Add(carry.Reading{}, new(uint64(300)))
	want.retransmissions.Add(carry.Reading{}, new(uint64(1)), new(uint64(2)))
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(testenv.Data("released/v7/state"))))
	packed := store.Folder(folder).Totals(zap.NewNop()).Take(mad.GUID(0x400).String())
	assert.Equal(t, map[uint8]*totals{7: want}, unpackTotals(packed))
	assert.Zero(t, unpackTotals(packed[:len(packed)-1])[7].retransmissions, "one that is cut short")
}

func TestTheReaderThatReadLastLeavesItsReadings(t *testing.T) {
	book, now := carry.NewBook(nil), time.Now()
	book.Leave("node", now, []byte{1})
	book.Leave("node", now.Add(-time.Minute), []byte{2})
	assert.Equal(t, []byte{1}, book.Take("node"))
}
