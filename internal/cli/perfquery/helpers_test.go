package perfquery_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/cli/perfquery"
	"pmdaib/internal/device/host"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience suits a loaded machine.
const patience = 20 * time.Second

// tool runs one of the two programs on a fabric.
type tool func(fabric ibtest.Fabric, args string) ibtest.Result

var programPath = regexp.MustCompile(`(?m)^/.*/perfquery: `)

func theirs(fabric ibtest.Fabric, args string) ibtest.Result {
	result := fabric.Try("perfquery", strings.Fields(args)...)
	// It names itself by the path that it was started with.
	result.Stdout = programPath.ReplaceAllString(result.Stdout, "perfquery: ")
	return result
}

func ours(fabric ibtest.Fabric, args string) ibtest.Result {
	return fabric.Pmdaib(append([]string{"perfquery", "-t", "20000"}, strings.Fields(args)...)...)
}

// comparableText blanks the values that cannot be compared. The real tool reads
// the basic QP1Dropped from the wrong bytes, and its shim loses the last 32
// bytes of a MAD, where the last three extended counters are.
func comparableText(output string, moving ...string) string {
	var kept strings.Builder
	var blank []string
	for line := range strings.Lines(output) {
		name, _, _ := strings.Cut(line, ":")
		switch {
		case name == "# Port extended counters":
			blank = append([]string{"VL15Dropped", "PortXmitWait", "QP1Dropped"}, moving...)
		case line[0] == '#':
			blank = append([]string{"QP1Dropped"}, moving...)
		}
		if slices.Contains(blank, name) {
			line = strings.TrimRight(line, "0123456789\n") + "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

func assertSameOutput(t *testing.T, fabric ibtest.Fabric, args string, moving ...string) {
	t.Helper()
	want, got := theirs(fabric, args), ours(fabric, args)
	assert.Equal(t, comparableText(want.Stdout, moving...), comparableText(got.Stdout, moving...), "perfquery %s\n%s", args, got.Stderr)
	assert.Equal(t, want.Status, got.Status, "perfquery %s\n%s", args, got.Stderr)
}

func countedLayouts() []*mad.Layout {
	return []*mad.Layout{
		mad.PortCounters, mad.PortCountersExtended, mad.ExtendedSpeeds, mad.ExtendedSpeedsRSFEC,
		mad.RcvErrorDetails, mad.XmitDiscardDetails, mad.XmitDataSL, mad.RcvDataSL, mad.VLXmitWait,
	}
}

// countingFabric returns sim.Small with something in every counter. LID 4 is
// leaf1, all of whose counters are wide; 5 is leaf2, with only wide traffic; 6 is
// leaf3, with none; and 1, 8 and 9 are adapters.
func countingFabric() *sim.Fabric {
	fabric := sim.Small()
	for _, node := range fabric.Nodes() {
		for number := 1; number <= node.PortCount(); number++ {
			for _, layout := range countedLayouts()[1:] {
				for i, field := range layout.Fields {
					count := uint64(1 + (i+number)%7)
					if field.Width == 64 && mad.TrafficCounters.Has(mad.Counter(i)) {
						count <<= 29 // some of these fill their 32-bit twins
					}
					node.Port(number).AddField(layout, i, count)
				}
			}
		}
	}
	return fabric
}

// clearedBy returns the counters that a run of a tool sets to 0, as
// "node:port attribute counter".
func clearedBy(t *testing.T, run tool, args string) (cleared []string, result ibtest.Result) {
	t.Helper()
	testenv.Slow(t)
	before, after := countingFabric(), countingFabric()
	result = run(ibtest.Serve(t, after), args)
	for _, node := range before.Nodes() {
		for number := 1; number <= node.PortCount(); number++ {
			was := node.Port(number)
			now := after.Port(was.String())
			for _, layout := range countedLayouts() {
				for i, field := range layout.Fields {
					if was.Field(layout, i) != now.Field(layout, i) {
						cleared = append(cleared, fmt.Sprint(was, " ", layout.Name, " ", field.Name))
					}
				}
			}
		}
	}
	return cleared, result
}

// inProcess runs a query without starting a program.
func inProcess(t *testing.T, client *mad.Client, query perfquery.Query) (output string, warnings []string) {
	t.Helper()
	var out strings.Builder
	local := perfquery.Local{Client: client, Port: 1, Address: func() (mad.LID, host.GID) { return 1, host.GID{} }}
	require.NoError(t, query.Run(t.Context(), local, &out, func(message string) { warnings = append(warnings, message) }))
	return out.String(), warnings
}

func attached(t *testing.T, fabric *sim.Fabric) *mad.Client {
	client := fabric.Origin().Client(mad.Options{Timeout: patience})
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}
