package fabric_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

// Rows of testdata/fabrics/mixed.db_csv.
const (
	node2Link = "0x0002c9030000a100,2,0x0002c90300001200,1\n"
	node2Port = "0x0002c90300001200,0x0002c90300001201,1,0x0000000000000000,16,16,19,1799,1024,1,5,4,4,N/A\n"
)

func TestDBCSVGivesTheTopologyOfTheReport(t *testing.T) {
	topology := labelled(t)
	assert.Equal(t, report(t, mixed(t).WithLabels(topology)), report(t, topology))
	assert.Equal(t, mad.StateDown, topology.Port(at(leaf1, 4)).State)
	assert.Equal(t, labelsByPlace{
		at(leaf1, 1): "1/1/1", at(leaf1, 2): "1/1/2", at(leaf1, 3): "1/2/1", at(leaf1, 4): "1/2/2",
		at(leaf1, 5): "1/3/1", at(leaf1, 6): "1/3/2", at(leaf1, 7): "1/4/1", at(leaf1, 8): "1/4/2",
		at(node2, 1): "B24D0F0/0/0/1",
	}, labels(topology))

	var degraded []fabric.Place
	for port := range topology.Cables() {
		if is, _ := port.Degraded(); is {
			degraded = append(degraded, port.Place())
		}
	}
	assert.Equal(t, []fabric.Place{at(leaf1, 2), at(oldSwitch, 3)}, degraded)
}

func TestDBCSVSpeeds(t *testing.T) {
	node2With := func(enabled, active string) *fabric.Port {
		return labelled(t, node2Port, strings.Replace(node2Port, "1799,1024", enabled+","+active, 1)).Port(at(node2, 1))
	}
	for code, want := range map[string]string{
		"1": "SDR", "2": "DDR", "4": "QDR", "65540": "FDR10", "260": "FDR", "516": "EDR", "0x400": "HDR",
		"2048": "NDR", "2052": "NDR", "16779268": "XDR", "0x2000804": "???", "N/A": "???",
	} {
		assert.Equal(t, want, node2With("1", code).Link.Speed.String(), code)
	}
	assert.Equal(t, mad.QDR, node2With("0x1e07", "4").Offer.Speeds.Fastest(), "30 turns the extended speeds off")
}

func TestDBCSVShowsWhatIbdiagnetCouldNotSee(t *testing.T) {
	assert.Equal(t, []string{is(fabric.Silent, at(leaf1, 2))}, gaps(labelled(t, node2Link, "", node2Port, "")))
	unread := labelled(t, node2Port, "")
	assert.Equal(t, []string{is(fabric.Unread, at(node2, 1))}, gaps(unread))
	assert.Equal(t, []string{is(fabric.Unreachable, at(node2, 1))}, kinds(mixed(t), unread, fabric.AllChecks))
}

func TestDBCSVAsPeopleSaveIt(t *testing.T) {
	clean := fixture(t, "mixed.db_csv")
	replace := func(pattern, with string) string { return regexp.MustCompile(pattern).ReplaceAllString(clean, with) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF and BOM":      "\ufeff" + replace("\n", "\r\n"),
		"CR":                replace("\n", "\r"),
		"UTF-16":            utf16,
		"padded rows":       replace("\n", ",,,\n"),
		"semicolons":        replace(",", ";"),
		"tabs":              replace(",", "\t"),
		"spaced":            replace(",", ", "),
		"all quoted":        regexp.MustCompile(`[^,\n]+`).ReplaceAllString(replace(`"`, ""), `"$0"`),
		"double spaced":     replace("\n", "\n\n"),
		"terminal":          "$ cat ibdiagnet2.db_csv\n" + clean + "$ \n",
		"other letter case": strings.NewReplacer("NodeGUID", "NodeGuid", "NodeGuid", "NODEGUID", "START_", "start_", "0x", "0X").Replace(clean),
		"a link twice":      replace(node2Link, node2Link+"0x0002c90300001200,1,0x0002c9030000a100,2\n"),
	} {
		assert.Equal(t, report(t, labelled(t)), report(t, parse(t, text)), name)
	}
}

func TestDBCSVDescriptionsStayWhole(t *testing.T) {
	for _, name := range []string{``, `a,b`, `"`, `a "b", c`, `19" rack`, `x",9,2`, `END_NODES`, `größe`} {
		assert.Equal(t, name, labelled(t, "leaf2", name).Node(leaf2).Description)
	}
}

func TestEveryCutOfADBCSVIsRefused(t *testing.T) {
	text := fixture(t, "mixed.db_csv")
	whole := strings.Index(text, "END_LINKS") + len("END_LINKS")
	for size := range whole {
		_, err := fabric.Read("saved", strings.NewReader(text[:size]))
		_, located := errors.AsType[*textfile.Error](err)
		require.True(t, located, "%v, cut after %q", err, text[max(size-60, 0):size])
	}
	assert.Equal(t, report(t, labelled(t)), report(t, parse(t, text[:whole])))
}

func TestDBCSVFaultsNameTheirLine(t *testing.T) {
	for _, test := range []struct{ old, new, at, want string }{
		{"NumPorts", "Ports", "NodeDesc,", "the table has no NumPorts column"},
		{`"leaf2",8`, `"leaf2",800`, `"leaf2"`, `NumPorts wants a number of 8 bits; got "800"`},
		{node2Link, "2.9E+15,2,0x1,1\n", "2.9E", `NodeGuid1 wants a number of 64 bits; got "2.9E+15"`},
		{node2Link, "0x5,,0x6,1\n", "0x5,", `PortNum1 wants a number of 8 bits; got ""`},
		{node2Link, "0x5,2,0x6\n", "0x5,", "the row has 3 fields, but the table has 4 columns"},
		{node2Link, "0x5,2,0x6,1\n", "0x5,", "port 0x0000000000000005:2 belongs to no node"},
		{node2Link, "0x2c9030000a100,2,0x2c9030000a100,2\n", "0x2c9030000a100", "no cable can join"},
		{node2Link, node2Link + "0x2c9030000a100,4,0x2c90300001200,1\n", "0x2c9030000a100", "port 0x0002c9030000a100:4 or port 0x0002c90300001200:1 already has another cable"},
		{"END_PORTS\n", "", "START_SWITCHES", "a table starts before END_PORTS"},
		{"START_PM_INFO", "start_nodes", "start_nodes", "a second NODES table"},
		{"START_PM_INFO", strings.Repeat("x", 1<<17), "xxx", "line too large: the limit is 64 KiB"},
	} {
		text := fixture(t, "mixed.db_csv", test.old, test.new)
		above, _, _ := strings.Cut(text, test.at)
		line := 1 + strings.Count(above, "\n")
		_, err := fabric.Read("saved", strings.NewReader(strings.ReplaceAll(text, "\n", "\r\n")))
		assert.ErrorContains(t, err, fmt.Sprintf("saved:%d: %s", line, test.want))
	}
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	path := writeTemporary(t, fixture(t, "mixed.db_csv"))
	require.NoError(t, os.Truncate(path, fabric.MaxDBCSVSize+1))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	_, err = fabric.Read("saved", file)
	assert.ErrorContains(t, err, "saved: too large: the limit for a db_csv is 1 GiB")
	offset, err := file.Seek(0, io.SeekCurrent)
	require.NoError(t, err)
	assert.Less(t, offset, int64(1<<20))
}

// endless repeats its text for ever.
type endless struct {
	text   string
	offset int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.offset:])
	e.offset = (e.offset + n) % len(e.text)
	return n, nil
}

func TestAnEndlessDBCSVIsRefused(t *testing.T) {
	testenv.Slow(t)
	start, _, _ := strings.Cut(fixture(t, "mixed.db_csv"), "END_LINKS")
	for _, test := range []struct {
		start, line string
		want        error
	}{
		{"START_PM_INFO\n", strings.Repeat("0,", 500) + "\n", textfile.ErrTooLarge},
		{"START_PM_INFO\n", "\n", textfile.ErrTooLarge},
		{start, node2Link, fabric.ErrTooLarge},
	} {
		_, err := fabric.Read("saved", io.MultiReader(strings.NewReader(test.start), &endless{text: strings.Repeat(test.line, 1000)}))
		assert.ErrorIs(t, err, test.want)
	}
}

func FuzzReadDBCSV(f *testing.F) {
	f.Add(fixture(f, "mixed.db_csv"))
	f.Add(`START_NODES
NodeDesc,NumPorts,NodeType,NodeGUID
"s",2,2,0x1
"h",1,1,0x2
END_NODES
START_PORTS
NodeGuid,PortNum,PortGuid,LID,PortState,PortPhyState,LinkWidthActv,LinkSpeedActv
1,0,1,1,0,0,0,0
1,1,1,0,4,5,2,260
2,1,3,2,4,5,2,260
END_PORTS
START_LINKS
NodeGuid1,PortNum1,NodeGuid2,PortNum2
1,1,2,1
END_LINKS`)
	fuzzRead(f)
}
