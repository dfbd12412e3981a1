package sim_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// These tests read the simulator with programs that others wrote.

func serveSmall(t *testing.T) (*sim.Fabric, ibtest.Fabric) {
	testenv.Slow(t)
	f := sim.Small()
	return f, ibtest.Serve(t, f)
}

func perfquery(tools ibtest.Fabric, port *sim.Port, flags ...string) map[string]string {
	return ibtest.Fields(tools.Run("perfquery", append(flags, fmt.Sprint(port.LID()), fmt.Sprint(port.Number))...))
}

// unreadable reports whether perfquery cannot show a field. The shim drops the
// last 32 bytes of each MAD, and libibmad reads VL15Dropped for QP1Dropped.
func unreadable(field mad.CounterField) bool {
	return int(field.Offset+field.Width)/8 > mad.PMADataSize-32 || field.Name == "QP1Dropped"
}

func TestPerfqueryReadsAndResetsEveryLayout(t *testing.T) {
	for _, test := range []struct {
		layout *mad.Layout
		fec    sim.FECMode
		flags  []string
	}{
		{mad.PortCounters, sim.FECBySpeed, nil},
		{mad.PortCountersExtended, sim.FECBySpeed, []string{"-x"}},
		{mad.ExtendedSpeeds, sim.NoFEC, []string{"-T"}},
		{mad.ExtendedSpeeds, sim.FirecodeFEC, []string{"-T"}},
		{mad.ExtendedSpeedsRSFEC, sim.RSFEC, []string{"-T"}},
		{mad.ExtendedSpeedsRSFEC, sim.FECBySpeed, []string{"-T"}},
		{mad.RcvErrorDetails, sim.FECBySpeed, []string{"-E"}},
		{mad.XmitDiscardDetails, sim.FECBySpeed, []string{"-D"}},
		{mad.XmitDataSL, sim.FECBySpeed, []string{"-X"}},
		{mad.RcvDataSL, sim.FECBySpeed, []string{"-S"}},
		{mad.VLXmitWait, sim.FECBySpeed, []string{"--vlxmitcounters"}},
	} {
		t.Run(test.layout.Name, func(t *testing.T) {
			f, tools := serveSmall(t)
			port := f.Port("leaf1:3")
			port.SetFEC(test.fec)
			for i, field := range test.layout.Fields {
				port.AddField(test.layout, i, uint64(i+1))
				// perfquery has no room to print 38 long numbers.
				if test.layout != mad.ExtendedSpeeds || i%mad.MaxLanes == 2 {
					port.AddField(test.layout, i, field.Max()/4)
				}
			}
			want := map[string]string{}
			for i, field := range test.layout.Fields {
				if !unreadable(field) {
					want[field.Name] = fmt.Sprint(port.Field(test.layout, i))
				}
			}
			got := perfquery(tools, port, append(test.flags, "-r")...)
			for name, value := range want {
				assert.Equal(t, value, got[name], name)
			}
			for i, field := range test.layout.Fields {
				if field.Name != "QP1Dropped" {
					assert.Zero(t, port.Field(test.layout, i), field.Name)
				}
			}
		})
	}
}

func TestPerfqueryOnSwitchesAndOldAdapters(t *testing.T) {
	f, tools := serveSmall(t)
	first, second := f.Port("leaf2:1"), f.Port("leaf2:8")
	for _, port := range []*sim.Port{first, second} {
		port.Add(mad.SymbolErrors, 40_000)
		port.Add(mad.XmitWait, 11)
	}
	assert.Subset(t, ibtest.Fields(tools.Run("perfquery", "-a", "5")), map[string]string{"PortSelect": "255", "SymbolErrorCounter": "65535", "PortXmitWait": "22"})

	tools.Run("perfquery", "-R", "5", "1", "0x10000")
	assert.Subset(t, perfquery(tools, first), map[string]string{"SymbolErrorCounter": "40000", "PortXmitWait": "0"})
	tools.Run("perfquery", "-R", "-a", "5")
	assert.Zero(t, second.Narrow(mad.SymbolErrors))

	old := f.Port("node09")
	old.Transfer(25e9)
	old.Node.SetRedirect(true)
	assert.Equal(t, "4294967295", perfquery(tools, old)["PortXmitData"])
	assert.NotZero(t, tools.Try("perfquery", "-x", "15", "1").Status)
	old.Pull()
	assert.NotZero(t, tools.Try("perfquery", "15", "1").Status)
}

func TestSmpquery(t *testing.T) {
	f, tools := serveSmall(t)
	smpquery := func(args ...string) map[string]string { return ibtest.Fields(tools.Run("smpquery", args...)) }
	assert.Subset(t, smpquery("-D", "nodeinfo", "0,1,7,2,5"), map[string]string{
		"NodeType": "Channel Adapter", "NumPorts": "2", "Guid": "0x0002c90300000600", "PortGuid": "0x0002c90300000602", "LocalPort": "2",
	})
	assert.Subset(t, smpquery("portinfo", "10", "1"), map[string]string{
		"Lid": "10", "SMLid": "1", "LinkState": "Active", "LinkWidthActive": "2X", "LinkSpeedExtActive": "53.125 Gbps",
	})
	assert.Subset(t, smpquery("portinfo", "4", "5"), map[string]string{"LinkState": "Down", "PhysLinkState": "Polling"})
	assert.Equal(t, "1", smpquery("switchinfo", "4")["EnhancedPort0"])
	assert.Equal(t, "0x01", smpquery("mlnxextportinfo", "14", "1")["LinkSpeedActive"])
	assert.Contains(t, tools.Run("sminfo"), "sm guid 0x2c90300000601")

	f.Port("node02").SetPKeys(0xffff, 0x8123)
	assert.Contains(t, tools.Run("smpquery", "pkeys", "8", "1"), "0xffff 0x8123 0x0000")
	f.Node("node02").SetMKey(0x77, true)
	assert.NotZero(t, tools.Try("smpquery", "nodedesc", "8").Status)
	assert.Contains(t, tools.Run("smpquery", "-y", "0x77", "nodedesc", "8"), "node02")
}

func TestIbnetdiscoverFindsEveryCable(t *testing.T) {
	testenv.Slow(t)
	irregular, err := sim.Irregular(400, 1)
	require.NoError(t, err)
	for _, port := range irregular.LinkedPorts() {
		// ibnetdiscover 44 predates XDR, and asks no NDR chip about FDR10.
		if link := port.Link(); link.Speed == mad.XDR || link.Speed == mad.FDR10 {
			port.SetLink(mad.Link{Width: link.Width, Speed: mad.DDR})
		}
	}
	for _, f := range []*sim.Fabric{sim.Small(), irregular} {
		report := ibtest.Serve(t, f).Run("ibnetdiscover")
		topology, err := fabric.Read("report", strings.NewReader(report))
		require.NoError(t, err)
		assertSameCabling(t, simulatedCabling(f), cabling(topology))
	}
}

func TestIbnetdiscoverReproducesSelene(t *testing.T) {
	testenv.Slow(t)
	selene, err := fabric.Load(testenv.Corpus(t, testenv.Selene))
	require.NoError(t, err)
	report := ibtest.Serve(t, sim.New(selene)).Run("ibnetdiscover", "-o", "8")
	topology, err := fabric.Read("report", strings.NewReader(report))
	require.NoError(t, err)
	assertSameCabling(t, cabling(selene), cabling(topology))
}

func TestSaquery(t *testing.T) {
	f, tools := serveSmall(t)
	f.Port("node02").SetPKeys(0xffff, 0x8123)
	for args, want := range map[string]map[string]string{
		"NR 8":                 {"node_guid": "0x0002c90300000700", "port_guid": "0x0002c90300000701", "NodeDescription": "node02"},
		"PIR 4/2":              {"EndPortLid": "4", "PortNum": "2", "LinkState": "Active"},
		"LR 4/7":               {"FromLID": "4", "FromPort": "7", "ToPort": "1", "ToLID": "2"},
		"SWIR 5":               {"LID": "5", "LinearFDBCap": "0xC000"},
		"SMIR":                 {"LID": "1", "GUID": "0x0002c90300000601", "SMState": "3"},
		"PKTR 8":               {"LID": "8", "Port": "1", "Block": "0"},
		"-s":                   {"EndPortLid": "1"},
		"-c":                   {"Class version": "2"},
		"-p --src-to-dst 8:15": {"slid": "8", "dlid": "15", "dgid": "fe80::2:c903:0:e01"},
	} {
		assert.Subset(t, ibtest.Fields(tools.Run("saquery", strings.Fields(args)...)), want, args)
	}
	assert.Contains(t, tools.Run("saquery", "PKTR", "8"), "0xffff 0x8123")
	assert.Empty(t, tools.Run("saquery", "NR", "99"))
	assert.Contains(t, tools.Run("perfquery", "-G", "0x0002c90300000e01", "1"), "Lid 15")
}

func TestLongTablesCrossTheSocketWhole(t *testing.T) {
	f, err := sim.FatTree(2000)
	require.NoError(t, err)
	c := tester{t, ibtest.Serve(t, f).At("node77").Client()}
	assert.Equal(t, 2000, c.count(mad.AttrNodeRecord))
	assert.Equal(t, len(f.LinkedPorts()), c.count(mad.AttrLinkRecord))
	port := f.Port("node1000")
	assert.Equal(t, port.LID(), (*mad.NodeRecord)(c.ask(mad.NodeByPortGUID(port.GUID)).Data).LID())
	assert.ErrorIs(t, c.try(mad.SAGet(mad.AttrNodeRecord, 0, nil)), mad.StatusTooManyRecords)
}

func TestStockAgent(t *testing.T) {
	f, tools := serveSmall(t)
	pmcd := pcptest.Start(t, pcptest.Stock(t, tools.At("node09").Env()))
	const lid, symbols, packets = "infiniband.port.lid", "infiniband.port.total.errors.symbol", "infiniband.port.out.packets"
	pmcd.Info(symbols, packets)
	f.Port("node09").Add(mad.SymbolErrors, 12)
	f.Port("node09").Transfer(1000 * sim.PacketSize)
	for name, want := range map[string]int{lid: 15, symbols: 12, packets: 1000} {
		assert.Equal(t, strconv.Itoa(want), pmcd.Info(name)[name]["ibsim0:1"], name)
	}
}
