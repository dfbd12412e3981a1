package cables

import (
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
)

func TestTwoCollectorsEachGiveTheirEndOfACable(t *testing.T) {
	share := func(index int, unmatched string) *health.CablesAnswer {
		ends := []diagnose.CableEnd{{End: finding.End{GUID: 1, Port: 1}, Unread: diagnose.NotMine}, {End: finding.End{GUID: 2, Port: 1}, Unread: diagnose.NotMine}}
		ends[index].Unread, ends[index].Serial = "", unmatched
		return &health.CablesAnswer{Cables: []diagnose.Cable{{Ends: ends}}, Share: config.Share{Index: index + 1, Count: 2}, Unmatched: []string{unmatched}}
	}
	both, err := combine([]*health.CablesAnswer{share(0, "a"), share(1, "b")})
	require.NoError(t, err, "each name is known to one of them")
	require.Len(t, both.Cables, 1)
	assert.Equal(t, "ab", both.Cables[0].Ends[0].Serial+both.Cables[0].Ends[1].Serial)
	assert.True(t, both.IsWhole())
	assert.Empty(t, both.Notes())

	half := share(0, "a")
	half.Unmatched = nil
	one, err := combine([]*health.CablesAnswer{half})
	require.NoError(t, err)
	assert.False(t, one.IsWhole())
	assert.Len(t, one.Notes(), 2)
}

func TestANameIsUnknownOnlyIfNoCollectorHasIt(t *testing.T) {
	typedTwice := &health.CablesAnswer{Unmatched: []string{"a", "a", "b"}}
	_, err := combine([]*health.CablesAnswer{typedTwice, {}})
	require.NoError(t, err)
	_, err = combine([]*health.CablesAnswer{typedTwice, {Unmatched: []string{"a", "a", "c"}}})
	assert.EqualError(t, err, "the fabric has no a, or no cable there")
}

func TestALineOfCSVMakesLittleGarbage(t *testing.T) {
	const lines = 100
	inventory := &Inventory{Cables: slices.Repeat([]diagnose.Cable{{Ends: make([]diagnose.CableEnd, 1)}}, lines)}
	assert.Less(t, testing.AllocsPerRun(1, func() { require.NoError(t, inventory.WriteCSV(io.Discard)) }), 5.0*lines)
}
