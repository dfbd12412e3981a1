package fabric_test

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// listedCable is the JSON of `pmdaib cables`, as another program would declare it.
type listedCable struct {
	Ends []struct {
		GUID, Name, Vendor, Part, Serial string
		Port                             int
		Length                           *float64  `json:"length_m"`
		Temperature                      *float64  `json:"temperature_c"`
		RxPower                          []float64 `json:"rx_power_mw"`
		TxPower                          []float64 `json:"tx_power_mw"`
		RawBER                           *float64  `json:"raw_ber"`
		EffectiveBER                     *float64  `json:"effective_ber"`
		SymbolBER                        *float64  `json:"symbol_ber"`
	}
	Findings []struct{ Kind string }
}

func parseCables(t *testing.T, result ibtest.Result) (cables []listedCable) {
	t.Helper()
	require.Zero(t, result.Status, result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &cables))
	return cables
}

func TestCablesWithoutACollector(t *testing.T) {
	f, socket := small(t)
	f.Port("leaf1:8").DimLane(2, 20, 0)
	f.Port("node02").SetBER(sim.BER{Raw: 1e-6, Effective: 2e-16})
	f.Port("node03").SetCable(sim.Cable{Kind: sim.Copper, Vendor: "=1+1", Part: "a\x1b[2J", Serial: `@"x",y`, Metres: 3})

	result := socket.Pmdaib("cables", "--json")
	cables := parseCables(t, result)
	require.Len(t, cables, smallPorts/2)
	assert.Contains(t, result.Stderr, "No values for 12 of 38 ends: not offered by its firmware.")
	worst, next := cables[0], cables[1]
	assert.Equal(t, "optics", worst.Findings[0].Kind)
	dim := worst.Ends[1]
	assert.Equal(t, []any{f.Node("leaf1").GUID.String(), 8, "SIM-AOC-020", 20.0}, []any{dim.GUID, dim.Port, dim.Part, *dim.Length})
	assert.InDeltaSlice(t, []float64{1, 1, 0.01, 1}, dim.RxPower, 0.001)
	assert.Len(t, dim.TxPower, 4)
	copper := next.Ends[1]
	assert.Equal(t, "node02", copper.Name)
	assert.Empty(t, next.Findings)
	assert.InEpsilon(t, 1e-6, *copper.RawBER, 0.01)
	assert.Zero(t, *copper.SymbolBER)
	assert.True(t, copper.RxPower == nil && copper.Temperature == nil, "copper has no light")
	assert.Nil(t, cables[len(cables)-1].Ends[0].RawBER, "what was not read is not 0")

	f.ResetStats()
	assert.Len(t, parseCables(t, socket.Pmdaib("cables", "--json", "--nodes", "node[01-02]")), 3)
	assert.Less(t, f.Stats().Count(mad.ClassVendor, mad.AttrRegister), 150, "only what is asked for is read")
	assert.Regexp(t, `(?s)critical +optics: .*too little light.*rx_power_mw +1 1 0.01 1\n`, socket.Pmdaib("cables", "spine2:1").Stdout)

	text := socket.Pmdaib("cables").Stdout
	assert.Regexp(t, `^CABLE +END .*\n1 +spine2 port 1 +4xHDR .* optics\n +leaf1 port 8 .* -20 `, text)
	assert.NotContains(t, text, "\x1b")
	table, err := csv.NewReader(strings.NewReader(socket.Pmdaib("cables", "--csv", "node03").Stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, table, 3)
	assert.Equal(t, "'=1+1", table[2][slices.Index(table[0], "vendor")])
	assert.Equal(t, `'@"x",y`, table[2][slices.Index(table[0], "serial")])

	for cause, args := range map[string]string{
		"the fabric has no node99": "node02 node99", "the fabric has no leaf1:6, or no cable there": "leaf1:6",
		"--nodes names no host": "--nodes ,", "does not go with naming a collector": "-h admin1", "[csv json] were all set": "--json --csv",
	} {
		refused := socket.Pmdaib(append([]string{"cables"}, strings.Fields(args)...)...)
		assert.Equal(t, 1, refused.Status, args)
		assert.Contains(t, refused.Stderr, cause)
		assert.Empty(t, refused.Stdout)
	}

	settings := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(settings, []byte("diagnostics = 5m\n"), 0o600))
	assert.Contains(t, parseReport(t, socket.Pmdaib("health", "--direct", "--json", "--config", settings)).summary(), "optics spine2:1 leaf1:8")
	f.ResetStats()
	assert.Contains(t, socket.Pmdaib("health", "--direct").Stdout, "are not being watched")
	assert.Zero(t, f.Stats().Count(mad.ClassVendor, mad.AttrRegister))
}

func TestCablesFromACollector(t *testing.T) {
	f, c := startSmall(t)
	assert.Contains(t, c.pmdaib("cables", "--fabric", whole).Stderr, "give it the line `diagnostics = 5m`")

	c.reload("diagnostics = 1m")
	var result ibtest.Result
	require.True(t, testenv.Until(func() bool {
		result = c.pmdaib("cables", "--json", "--fabric", whole)
		return result.Status == 0 && !strings.Contains(result.Stderr, "not yet read")
	}), result.Stderr)
	// With no adapter in sight, only the collector can answer.
	unasked := c.pmdaibCommand(ibtest.Binary(t), "cables", "--json")
	unasked.Env = append(unasked.Env, "IB_STATSPATH="+t.TempDir())
	assert.Len(t, parseCables(t, runCommand(t, unasked)), smallPorts/2)

	pulled := f.Port("spine1:1")
	cable, _ := pulled.Cable()
	pulled.Pull()
	c.awaitHealth("", 2, "link_down spine1:1 leaf1:7")
	require.True(t, testenv.Until(func() bool { return strings.Contains(c.pmdaib("health").Stdout, "cable unplugged") }))
	assert.Contains(t, c.pmdaib("health").Stdout, "serial "+cable.Serial)
	assert.Regexp(t, `\n1 +spine1 port 1 +Down .* link_down\n`, c.pmdaib("cables", "--fabric", whole).Stdout)
}
