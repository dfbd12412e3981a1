package finding_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/testenv"
)

func TestTheReleasedMemoryOpensWhole(t *testing.T) {
	at := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	want := finding.Memory{
		At:       at,
		Unlisted: map[string][]finding.End{"link_down/several": {{GUID: 0x400, Port: 5, Name: "leaf1", Role: fabric.Switch, Since: at, Muted: true}}},
		Runs: []finding.PortRun{{
			Run:   finding.Run{Losses: finding.Rise{From: at.Add(-time.Hour), To: at, Count: 4}, Retrains: 3},
			Place: fabric.Place{Node: 0x400, Port: 2}, Total: 9,
		}},
	}
	text, err := os.ReadFile(testenv.Data("released/v7/memory.json"))
	require.NoError(t, err)
	var got finding.Memory
	require.NoError(t, json.Unmarshal(text, &got))
	assert.Equal(t, want, got)

	text, err = os.ReadFile(testenv.Data("released/v7/memory_behind.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &got))
	assert.Equal(t, map[string][]finding.End{"switch_down/0x0000000000000400:0": {{GUID: 0x500, Name: "node05", Role: fabric.CA}}}, got.UnlistedBehind)
}
