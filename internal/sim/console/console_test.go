package console_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/sim/console"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func run(t *testing.T, f *sim.Fabric, script string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, console.Run(f, strings.NewReader(script), &out))
	return out.String()
}

func TestCommandsReachTheFabric(t *testing.T) {
	symbols := func(f *sim.Fabric) bool { return f.Port("leaf1:2").Narrow(mad.SymbolErrors) == 10 }
	answers := func(f *sim.Fabric, request mad.Request) bool {
		client := f.Origin().Client(mad.Options{})
		defer client.Close()
		_, err := client.Do(context.Background(), request)
		return err == nil
	}
	counters := func(f *sim.Fabric) bool { return answers(f, mad.PortCounters.Get(8, 1)) }
	noCounters := func(f *sim.Fabric) bool { return !counters(f) }
	noSMPs := func(f *sim.Fabric) bool { return counters(f) && !answers(f, mad.SMPGet(8, mad.AttrNodeInfo, 0)) }
	for script, holds := range map[string]func(*sim.Fabric) bool{
		"load 50%":                                 func(f *sim.Fabric) bool { return f.Port("node09").Traffic() == 2e9 },
		"load 100% node02":                         func(f *sim.Fabric) bool { return f.Port("node02").Traffic() == 25e9 },
		"send node02 400":                          func(f *sim.Fabric) bool { return f.Port("leaf1:2").Total(mad.RcvData) == 100 },
		"ADD\tleaf1:2  symbolerrorcounter 010":     symbols,
		"rate leaf1:2 SymbolErrorCounter 10":       symbols,
		"bad leaf1:2\nclear leaf1:2":               func(f *sim.Fabric) bool { return f.Port("leaf1:2").Narrow(mad.SymbolErrors) == 40 },
		"pull node02":                              noCounters,
		"pull node02\r\nrestore leaf1:2\r\n":       counters,
		"connect node02 leaf3:6":                   func(f *sim.Fabric) bool { return f.Port("node02").Link().Speed == mad.QDR },
		"link node02 2Xedr":                        func(f *sim.Fabric) bool { return f.Port("leaf1:2").Link().String() == "2xEDR" },
		`host "new one" leaf1:5`:                   func(f *sim.Fabric) bool { return f.Port("new one").LID() == 19 },
		`rename node02 "a b"` + "\npull \"a b\":1": noCounters,
		"power node02 off":                         noCounters,
		"ignore node02 all":                        noCounters,
		"ignore all smps":                          noSMPs,
		"mkey all 0xBEEF":                          noSMPs,
		"model node02 old":                         func(f *sim.Fabric) bool { return f.Node("node02").Model() == sim.ModelOld },
		"delay node02 2s":                          noCounters,
		"round-trip 2s":                            noCounters,
		"busy node02 1000":                         noCounters,
		"redirect node02 on":                       func(f *sim.Fabric) bool { return counters(f) && f.Stats().CounterQueries == 2 },
		"sm never":                                 noCounters,
		"sm new":                                   func(f *sim.Fabric) bool { return f.Port("node02").LID() != 8 },
		"swap node02 node03":                       func(f *sim.Fabric) bool { return f.Port("node02").LID() == 9 },
		"pkeys node02 0x8001 0x8002":               noCounters,
		"fault loss 100%":                          noCounters,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := sim.Small()
			assert.NotContains(t, run(t, f, script), "error", script)
			time.Sleep(time.Second)
			assert.True(t, holds(f), script)
		})
	}
}

func TestBadCommandsNameTheCauseAndChangeNothing(t *testing.T) {
	for line, want := range map[string]string{
		"explode":                       "try help",
		"pull":                          "missing; usage: pull PORT",
		"pull leaf1":                    "as NODE:NUMBER",
		"pull node02 now":               `unexpected "now"`,
		`pull "node02`:                  "not closed",
		"restore node02":                "no pulled cable",
		"connect node02 node02":         "two ports",
		"load 0.5":                      "with its sign",
		"load NaN%":                     "percentage",
		"link node02 3xHDR":             "such as 4xHDR",
		"rate node02 PortXmitData 5":    "with load",
		"rate node02 PortXmitWait -1":   "from 0 to",
		"add node02 Errors 1":           "no counter",
		"power node02 down":             "none of off, on, cycle",
		"round-trip 200":                "such as 200us",
		"model node02 future":           "there are new,",
		"send node02 99999999999999999": "56 bits",
	} {
		f := sim.Small()
		before := run(t, f, "show leaf1")
		out := run(t, f, line)
		assert.True(t, strings.HasPrefix(out, "error: "), line)
		assert.Contains(t, out, want)
		assert.Equal(t, before, run(t, f, "show leaf1"), line)
	}
}

func TestShowKeepsNamesAsText(t *testing.T) {
	f := sim.Small()
	f.Node("node02").Rename("evil\x1b[2J")
	out := run(t, f, "show\nshow leaf1")
	assert.Contains(t, out, "to spine1:1")
	assert.NotContains(t, out, "\x1b")
}

func TestManualListsEveryCommand(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "simulator.md"))
	require.NoError(t, err)
	var help strings.Builder
	console.Help(&help)
	assert.Contains(t, string(manual), help.String())
}

func FuzzDo(f *testing.F) {
	var help strings.Builder
	console.Help(&help)
	for line := range strings.Lines(help.String()) {
		f.Add(strings.Fields(line)[0] + " leaf1:2 1")
	}
	f.Fuzz(func(t *testing.T, line string) {
		fabric := sim.Small()
		_ = console.Do(fabric, line, io.Discard)
		for _, port := range fabric.LinkedPorts() {
			require.Same(t, port, port.Peer().Peer())
		}
	})
}
