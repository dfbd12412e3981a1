package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// releasedCables is what the released sample holds: an end that has been moved and is dimming, and one in a drawer.
var releasedCables = []finding.CableRecord{
	{
		ID: "Acme\tX-1\tS123", FarID: "Acme\tX-1\tS124", Place: fabric.Place{Node: 0x2c9030000a100, Port: 7}, Where: "leaf1 port 7",
		Seen: time.Unix(1_790_090_000, 0).UTC(), MovedFrom: "leaf2 port 1", MovedAt: time.Unix(1_790_050_000, 0).UTC(), Faults: []finding.Kind{finding.Optics},
		Days:  []finding.CableDay{{Start: 1_790_000_000, Received: finding.Light{4100, 4110, 4090, 4080}, Sent: finding.Light{4200, 4201, 4202, 4203}, RawBER: 1e-8}},
		Today: finding.OpenDay{CableDay: finding.CableDay{Start: 1_790_086_400, Received: finding.Light{4100, 3700}}, Readings: 12, Bits: 7e14, RawErrors: 9e7},
		Spans: []finding.BitSpan{{Seconds: 1500, Bits: 3e14, Raw: 4e7, Effective: 20, Symbol: 2, Old: true}}, FEC: mad.FECLowLatencyPLR,
	},
	{ID: "Acme\tD-2\tS9", Removed: true},
}

// This fails if a field is renamed.
func TestTheReleasedCablesOpenWhole(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(testenv.Data("released/v2/state"))))
	path := CablesBeside(filepath.Join(folder, "infiniband.findings.ibsim0.1"))
	for range 2 {
		records, err := LoadCables(path)
		require.NoError(t, err)
		assert.Equal(t, releasedCables, records)
		require.NoError(t, SaveCables(path, records))
	}
}
