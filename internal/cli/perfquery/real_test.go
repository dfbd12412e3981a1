package perfquery_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestSameAsTheRealToolOnIbsim(t *testing.T) {
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	fabric.OpenSM()
	// No MAD crosses the free ports 3 to 5 of leaf1, so their traffic holds still.
	plant := func() {
		for port := 3; port <= 5; port++ {
			for i, counter := range strings.Fields(`PortCounters.SymbolErrorCounter PortCounters.LinkErrorRecoveryCounter
				PortCounters.LinkDownedCounter PortCounters.PortRcvErrors PortCounters.PortRcvRemotePhysicalErrors
				PortCounters.PortRcvSwitchRelayErrors PortCounters.PortXmitDiscards PortCounters.PortXmitConstraintErrors
				PortCounters.PortRcvConstraintErrors PortCounters.LocalLinkIntegrityErrors PortCounters.ExcessiveBufferOverrunErrors
				PortCounters.VL15Dropped PortCounters.PortXmitData PortCounters.PortRcvData PortCounters.PortXmitPkts
				PortCounters.PortRcvPkts PortCounters.PortXmitWait PortCountersExtended.PortXmitData PortCountersExtended.PortRcvData
				PortCountersExtended.PortXmitPkts PortCountersExtended.PortUnicastRcvPkts
				PortRcvErrorDetails.PortLocalPhysicalErrors PortRcvErrorDetails.PortLoopingErrors
				PortXmitDiscardDetails.PortInactiveDiscards PortXmitDiscardDetails.PortSwHOQLifetimeLimitDiscards`) {
				fabric.SetCounter("S-0002c9030000a100", port, counter, uint64(port+i*i))
			}
		}
	}
	plant()

	t.Run("output", func(t *testing.T) {
		for _, args := range []string{
			"1 3", "-x 1 4", "-D 1 3", "-E 1 0x5", "1 3,5", "-l 1 3-5", "-a 1 3-5", "-x -a 1 5,3", "-a 1 4", "1 3 0xffff",
			"-G 0x2c9030000a100 3", "-G -s 11 0x2c9030000a100 4", "-G -L 1 3", "-C ibsim0 -P 1 -e 1 3", "--loop --extended 1 3-4", "1 010,3 -a",
			"-X 1 3", "-S 1 3", "-T 1 3", "1 99", "-x 1 99", "-l 1 5,99,3", "-a 1 3,99", "99", "0", "-G 0x55", "-G 0", "-s 0 1 3",
			"12 255", "1 5-3", "-C mlx5_9 1 3", "-q", "--nothing",
		} {
			assertSameOutput(t, fabric.For(t), args)
		}
		traffic := strings.Fields("PortXmitData PortRcvData PortXmitPkts PortRcvPkts PortUnicastXmitPkts PortUnicastRcvPkts")
		for _, args := range []string{"", "-x", "-a", "-l -a", "1", "-l 1", "-a 1", "1 255", "-l -a 1", "-x -l 2 255", "-a 13", "-a -x 13", "-G 0x2c90300001401 1"} {
			assertSameOutput(t, fabric.For(t), args, traffic...)
		}
	})

	t.Run("resets", func(t *testing.T) {
		leftBy := func(run tool, args string) string {
			plant()
			result := run(fabric.For(t), args)
			require.Zero(t, result.Status, "%s: %s", args, result.Stderr)
			left := comparableText(result.Stdout)
			for _, report := range []string{"1 3-5", "-x 1 3-5", "-E 1 3", "-D 1 3"} {
				left += theirs(fabric.For(t), report).Stdout
			}
			return left
		}
		for _, args := range []string{"-r 1 3", "-R 1 3,5", "-R 1 4 0x0fff", "-R 1 4 0xf000", "-R 1 3 0x10000", "-x -r 1 3", "-x -R 1 3 0x2", "-R -a 1", "-E -r 1 3 1", "-D -R 1 3"} {
			assert.Equal(t, leftBy(theirs, args), leftBy(ours, args), args)
		}
		// The way collectl clears PortXmitWait and nothing else.
		want := leftBy(theirs, "-R 1 3 0x10000")
		for _, report := range []string{"", "-Y", "-x"} {
			assert.Equal(t, want, leftBy(ours, report+" -R --ext_mask 0x10000 1 3"), report)
		}
	})

	t.Run("through a link", func(t *testing.T) {
		command := fabric.For(t).PmdaibCommand("-D", "1", "4")
		link := filepath.Join(t.TempDir(), "perfquery")
		require.NoError(t, os.Symlink(command.Path, link))
		command.Path, command.Args[0] = link, link
		output, err := command.Output()
		require.NoError(t, err)
		assert.Equal(t, theirs(fabric.For(t), "-D 1 4").Stdout, string(output))
	})
}

func TestSameOutputOnOurSimulator(t *testing.T) {
	testenv.Slow(t)
	counting := countingFabric()
	counting.Port("leaf1:2").SetFEC(sim.FirecodeFEC)
	counting.Node("spine1").SetRedirect(true)
	counting.Node("node03").SetModel(sim.ModelMLX5Driver)
	counting.Node("leaf2").SetEnhancedPort0(false)
	fabric := ibtest.Serve(t, counting)
	for _, report := range []string{"", "-x", "-T", "-D", "-E", "-X", "-S", "--vlxmitcounters", "-x -D -X"} {
		for _, target := range []string{"", "4 1", "4 2", "5 3", "6 1", "8 1", "9 1", "4 9"} {
			assertSameOutput(t, fabric, report+" "+target)
		}
	}
	for _, args := range []string{
		"-a 4", "-x -a 4", "-E -a 4", "-l -a 4", "-x -l -a 5", "-a 4 1-8", "-x -a 4 1,2,7", "-a 6 1-4", "-a 1", "-x -l -a 1",
		"-G " + counting.Port("node05").GUID.String() + " 1",
	} {
		assertSameOutput(t, fabric, args)
	}
}

func TestSameResetsOnOurSimulator(t *testing.T) {
	for _, args := range []string{
		"-r", "-R 4 1", "-R 5 2,3", "-R 6 1", "-r -a 4", "-R -l -a 5", "-R -a 1", "-R 4 1 0x0fff", "-R 4 1 0x30000", "-R 4 1 0xffffffff",
		"-x -r 4 1", "-x -R 5 1", "-x -R 5 1 0x3", "-T -r 4 1", "-T -R 4 1 0x4001", "-D -R 4 1 0x8", "-E -r 4 1", "-X -R 4 1 0x8001", "-S -r 4 1",
	} {
		want, wantResult := clearedBy(t, theirs, args)
		got, gotResult := clearedBy(t, ours, args)
		assert.NotEmpty(t, want, args)
		assert.Equal(t, want, got, args)
		assert.Equal(t, comparableText(wantResult.Stdout), comparableText(gotResult.Stdout), args)
	}
}

// Our simulator would repeat a wrong offset of ours, so both tools are given random bytes instead.
func TestRandomRepliesReadAsInTheRealTool(t *testing.T) {
	testenv.Slow(t)
	for seed, capabilities := range []mad.PMACapabilities{
		0, mad.PMAExtendedNoIETF | mad.PMAXmitWait, mad.PMAExtended | mad.PMAWideErrors | mad.PMARSFEC | mad.PMAAllPorts, 1<<43 - 1,
	} {
		fabric := ibtest.Scripted(t, func(header mad.Header, request []byte) ([]byte, mad.Status) {
			reply := make([]byte, mad.PMADataSize)
			_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(header.Attribute), request[1]}).Read(reply)
			switch {
			case header.Attribute == mad.AttrExtendedSpeedsCounters:
				for i := 44; i < len(reply); i += 4 {
					clear(reply[i : i+3]) // the real tool has no room for long numbers here
				}
			case header.Attribute == mad.AttrClassPortInfo:
				capabilities.Put(reply)
			case header.Attribute == mad.AttrPortInfoExtended:
				mad.ExtendedHasFECMode.Set(reply, 1)
				mad.ExtendedFECMode.Set(reply, uint64(header.Modifier))
			case header.Class.IsSMP():
				reply = bytes.Repeat([]byte{0x82}, mad.SMPDataSize) // a port that has PortInfoExtended
			}
			return reply, 0
		})
		for _, args := range []string{"2 1", "-x 2 1", "-a 2 1,2", "-x -a 2 1,2", "-D 2 1", "-E 2 1", "-X 2 1", "-S 2 1", "--vlxmitcounters 2 1", "-T 2 1", "-T 2 2", "-T 2 3", "-T 2 4"} {
			assertSameOutput(t, fabric, args)
		}
	}
}

// Each of these is a fault of the real tool that we do not copy. The first
// assertion of each pair says when a new release has mended it.
func TestDeliberateDifferences(t *testing.T) {
	testenv.Slow(t)
	differ := func(args string) (byTheirs, byOurs []string, result ibtest.Result) {
		byTheirs, _ = clearedBy(t, theirs, args)
		byOurs, result = clearedBy(t, ours, args)
		return byTheirs, byOurs, result
	}

	t.Run("QP1Dropped is not a copy of VL15Dropped", func(t *testing.T) {
		counting := sim.Small()
		counting.Port("leaf1:1").Add(mad.QP1Dropped, 3)
		counting.Port("leaf1:1").Add(mad.VL15Dropped, 5)
		fabric := ibtest.Serve(t, counting)
		assert.Equal(t, "5", ibtest.Fields(theirs(fabric, "4 1").Stdout)["QP1Dropped"])
		assert.Equal(t, "3", ibtest.Fields(ours(fabric, "4 1").Stdout)["QP1Dropped"])
	})

	t.Run("large lane counters lose no lines", func(t *testing.T) {
		counting := sim.Small()
		port := counting.Port("leaf1:1")
		port.SetFEC(sim.FirecodeFEC)
		for i := range mad.ExtendedSpeeds.Fields {
			port.AddField(mad.ExtendedSpeeds, i, 4e9)
		}
		fabric := ibtest.Serve(t, counting)
		cut, whole := theirs(fabric, "-T 4 1").Stdout, ours(fabric, "-T 4 1").Stdout
		assert.NotContains(t, cut, "FECUncorrectableBlockCtrLane11")
		assert.Contains(t, whole, "FECUncorrectableBlockCtrLane11:..4000000000")
		assert.True(t, strings.HasPrefix(whole, cut))
	})

	t.Run("mask 0 clears nothing", func(t *testing.T) {
		for _, args := range []string{"-R 4 1 0", "-x -R 4 1 0", "-T -R 4 1 0"} {
			byTheirs, byOurs, result := differ(args)
			assert.NotEmpty(t, byTheirs, args)
			assert.Empty(t, byOurs, args)
			assert.Zero(t, result.Status)
		}
	})

	t.Run("an extended mask spares the errors", func(t *testing.T) {
		byTheirs, byOurs, _ := differ("-x -R 4 1 0x1")
		assert.Contains(t, byTheirs, "leaf1:1 PortCountersExtended LinkDownedCounter")
		assert.Equal(t, []string{"leaf1:1 PortCountersExtended PortXmitData"}, byOurs)
	})

	t.Run("a mistyped number clears nothing", func(t *testing.T) {
		for _, args := range []string{"-R 4 1 fff", "-R 4 1O", "-R 4 257", "-R 4x 1", "-R 4 1 2 3"} {
			byTheirs, byOurs, result := differ(args)
			assert.NotEmpty(t, byTheirs, args)
			assert.Empty(t, byOurs, args)
			assert.NotZero(t, result.Status, args)
		}
	})

	t.Run("every listed port counts", func(t *testing.T) {
		fabric := ibtest.Serve(t, countingFabric())
		for args, ports := range map[string][2]int{"-E 4 1,2,3": {1, 3}, "-T -l 4 1-4": {1, 4}, "-D -l -a 4": {1, 8}, "4 1-3,5": {2, 4}} {
			assert.Equal(t, ports[0], strings.Count(theirs(fabric, args).Stdout, "#"), args)
			assert.GreaterOrEqual(t, strings.Count(ours(fabric, args).Stdout, "#"), ports[1], args)
		}
		assert.Equal(t, theirs(fabric, "-E 4 1").Stdout+theirs(fabric, "-E 4 3").Stdout, ours(fabric, "-E 4 1,3").Stdout)
	})

	t.Run("help succeeds", func(t *testing.T) {
		fabric := ibtest.Serve(t, sim.Small())
		assert.Equal(t, 2, theirs(fabric, "-h").Status)
		assert.Zero(t, ours(fabric, "-h").Status)
	})
}

func TestEveryFlagOfTheRealToolWorksOrIsRefusedByName(t *testing.T) {
	testenv.Slow(t)
	fabric := ibtest.Serve(t, sim.Small())
	help, refused := ours(fabric, "--help").Stdout, 0
	for line := range strings.Lines(theirs(fabric, "-h").Stderr) {
		words := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if !strings.HasPrefix(line, "  --") {
			continue
		}
		names := words[:1]
		listed := words[0] + " "
		if words[1][0] == '-' {
			names, listed = words[:2], fmt.Sprintf("%s, %s ", words[1], words[0])
		}
		if strings.Contains(help, listed) {
			continue
		}
		refused++
		for _, name := range names {
			result := ours(fabric, name+" 4 1")
			assert.Equal(t, 2, result.Status, name)
			assert.Contains(t, result.Stderr, words[0])
			assert.Contains(t, result.Stderr, "not supported")
		}
	}
	assert.Positive(t, refused)
}

func TestExtMask(t *testing.T) {
	const narrow, wide = "node01:1 PortCounters ", "node01:1 PortCountersExtended "
	for args, want := range map[string][]string{
		"--ext_mask 0x10000 -Y -C ibsim0 -P 1": {narrow + "PortXmitWait", wide + "PortXmitWait"},
		"--ext_mask 0x10000 -x -C ibsim0 -P 1": {narrow + "PortXmitWait", wide + "PortXmitWait"},
		"--ext_mask 0x10000 -r":                {narrow + "PortXmitWait"},
		"--ext_mask 0x1001 -Y":                 {narrow + "SymbolErrorCounter", narrow + "PortXmitData", wide + "PortXmitData"},
		"--ext_mask 0x4 -E":                    {narrow + "LinkDownedCounter"},
		"--ext_mask 0x10000 -x 5 2":            {"leaf2:2 PortCounters PortXmitWait"},
		"--ext_mask 0 -x -r":                   nil,
	} {
		cleared, result := clearedBy(t, ours, args)
		assert.Equal(t, want, cleared, args)
		assert.Zero(t, result.Status, result.Stderr)
		assert.NotEqual(t, "0", ibtest.Fields(result.Stdout)["PortXmitWait"], "the report comes before the reset")
	}
	for _, args := range []string{"--ext_mask 0x40000", "--ext_mask ffff", "--ext_mask 1 4 1 1", "-Y -x -R"} {
		cleared, result := clearedBy(t, ours, args)
		assert.Empty(t, cleared, args)
		assert.Equal(t, 2, result.Status, args)
	}
}
