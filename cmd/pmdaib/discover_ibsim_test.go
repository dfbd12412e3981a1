package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

// These tests hold discover against the real ibnetdiscover, on ibsim with OpenSM.

const (
	mixedLeaf1 = "S-0002c9030000a100"
	mixedLeaf2 = "S-0002c9030000a200"
	mixedSpine = "S-0002c9030000a300"
	mixedOld   = "S-0002c9030000a400"
)

// sortedParts splits output into lines or blocks, whose order is up to the tool.
func sortedParts(output, separator string) []string {
	output = regexp.MustCompile(`generated on .*`).ReplaceAllString(output, "")
	parts := strings.Split(strings.Trim(output, "\n"), separator)
	slices.Sort(parts)
	return parts
}

func runDiscover(t *testing.T, on ibtest.Fabric, args ...string) string {
	t.Helper()
	result := on.Pmdaib(append([]string{"discover"}, args...)...)
	require.Zero(t, result.Status, result.Stderr)
	return result.Stdout
}

// assertSameBlocks returns our output, having compared it with the real tool's.
func assertSameBlocks(t *testing.T, on ibtest.Fabric, args ...string) string {
	t.Helper()
	ours := runDiscover(t, on, args...)
	assert.Equal(t, sortedParts(on.Run("ibnetdiscover", args...), "\n\n"), sortedParts(ours, "\n\n"), args)
	return ours
}

func startMixed(t *testing.T, topology string) (*ibtest.Ibsim, *ibtest.OpenSM) {
	t.Helper()
	testenv.Slow(t)
	sim := ibtest.StartIbsim(t, topology)
	return sim, sim.OpenSM("--lmc", "1")
}

func TestDiscoverPrintsWhatIbnetdiscoverDoes(t *testing.T) {
	sim, _ := startMixed(t, mixedTopology())
	names := filepath.Join(t.TempDir(), "names")
	require.NoError(t, os.WriteFile(names, []byte("0x0002c9030000a100 \"rack 1\"\n0x2c90300001200 login# a comment\n"), 0o600))

	report := assertSameBlocks(t, sim.Fabric)
	for _, feature := range []string{"4xFDR10", "1xQDR", "2xHDR", "lmc 1", "base port 0", "\nRt\t"} {
		assert.Contains(t, report, feature)
	}
	assertSameBlocks(t, sim.Fabric, "-f")
	assertSameBlocks(t, sim.Fabric, "-o", "1")
	assert.Contains(t, assertSameBlocks(t, sim.Fabric, "--node-name-map", names), `"rack 1"`)
	assertSameBlocks(t, sim.At(mixedOld))

	// A free port may claim any rate, and ibnetdiscover repeats the claim.
	freePortsRate := regexp.MustCompile(`\S+ \S+( {36})`)
	for _, flag := range []string{"-p", "-l", "-H", "-S", "-R"} {
		theirs := freePortsRate.ReplaceAllString(sim.Run("ibnetdiscover", flag, "--node-name-map", names), "?? ???$1")
		assert.Equal(t, sortedParts(theirs, "\n"), sortedParts(runDiscover(t, sim.Fabric, flag, "--node-name-map", names), "\n"), flag)
	}

	for _, flag := range []string{"-f", "-g", "-m", "-s"} {
		saved := filepath.Join(t.TempDir(), "saved")
		require.NoError(t, os.WriteFile(saved, []byte(sim.Run("ibnetdiscover", flag)), 0o600))
		assert.Equal(t, sortedParts(report, "\n\n"), sortedParts(runDiscover(t, sim.Fabric, "--load-cache", saved), "\n\n"), flag)
	}
}

func TestDiscoverSharesCachesWithIbnetdiscover(t *testing.T) {
	sim, _ := startMixed(t, mixedTopology())
	dir := t.TempDir()
	ours, theirs, fromText := filepath.Join(dir, "ours"), filepath.Join(dir, "theirs"), filepath.Join(dir, "from-text")
	report := filepath.Join(dir, "report")
	runDiscover(t, sim.Fabric, "-f", "--cache", ours, report)
	runDiscover(t, sim.Fabric, "--load-cache", report, "--cache", fromText)
	sim.Run("ibnetdiscover", "--cache", theirs)

	want := sortedParts(sim.Run("ibnetdiscover", "-f", "--load-cache", theirs), "\n\n")
	assert.Equal(t, want, sortedParts(runDiscover(t, sim.Fabric, "-f", "--load-cache", theirs), "\n\n"))
	for _, cache := range []string{ours, fromText} {
		assert.Equal(t, want, sortedParts(sim.Run("ibnetdiscover", "-f", "--load-cache", cache), "\n\n"))
		assert.Empty(t, sim.Run("ibnetdiscover", "--diff", cache, "--diffcheck", "sw,ca,router,port,lid,nodedesc"))
	}
	for _, saved := range []string{ours, theirs, report} {
		assert.Empty(t, runDiscover(t, sim.Fabric, "--diff", saved, "--diffcheck", "port,lid,nodedesc", "--exit-code"), saved)
	}
	assert.Contains(t, sim.Run("iblinkinfo", "--load-cache", ours), "53.125 Gbps Active/  LinkUp")
}

func TestDiscoverDiffsAsIbnetdiscoverDoes(t *testing.T) {
	// The real tool's cache cannot hold FDR10, so such a link would differ between the two outputs.
	plain := []string{"4xFDR10", "4xQDR"}
	sim, sm := startMixed(t, editedTopology(t, plain...))
	whole, reduced := filepath.Join(t.TempDir(), "whole"), filepath.Join(t.TempDir(), "reduced")
	sim.Run("ibnetdiscover", "--cache", whole)

	sim.Console(`Unlink "%s"[7]`, mixedLeaf1)
	sim.Console(`Unlink "%s"[5]`, mixedSpine)
	sim.Console(`Unlink "%s"[8]`, mixedSpine)
	sim.Console(`Unlink "%s"[1]`, mixedLeaf2)
	sim.Console(`Unlink "%s"[3]`, mixedLeaf1)
	sim.Console(`Link "%s"[4] "H-0002c90300001300"[2]`, mixedLeaf2)
	sm.Sweep()
	sim.Run("ibnetdiscover", "--cache", reduced)
	for _, checks := range []string{"sw,ca,router,port", "sw", "ca,port", "router", "sw,port,nodedesc"} {
		assert.Contains(t, assertSameBlocks(t, sim.Fabric, "--diff", whole, "--diffcheck", checks), "< ")
		assert.Contains(t, assertSameBlocks(t, sim.Fabric, "--diff", reduced, "--load-cache", whole, "--diffcheck", checks), "> ")
	}

	renamed, _ := startMixed(t, editedTopology(t, append(plain, `"spine"`, `"core"`, "node3 mlx5_0", "node33", "lid 22", "lid 40")...))
	for _, checks := range []string{"sw,nodedesc", "ca,nodedesc", "ca,lid", "sw,port,lid", "sw,ca,router,port,nodedesc"} {
		assert.Contains(t, assertSameBlocks(t, renamed.Fabric, "--diff", whole, "--diffcheck", checks), "> ", checks)
	}
}

func TestDiscoverFindsWhatIbnetdiscoverMisses(t *testing.T) {
	sim, sm := startMixed(t, mixedTopology())
	cache := filepath.Join(t.TempDir(), "cache")
	sim.Run("ibnetdiscover", "--cache", cache)

	sim.Console(`Unlink "%s"[7]`, mixedLeaf2)
	sim.Console(`Unlink "%s"[8]`, mixedLeaf2)
	sim.Console(`Link "%s"[7] "%s"[4]`, mixedLeaf2, mixedSpine)
	sim.Console(`Link "%s"[8] "%s"[3]`, mixedLeaf2, mixedSpine)
	sm.Sweep()
	assert.Empty(t, sim.Run("ibnetdiscover", "--diff", cache))
	assert.Equal(t, 2, strings.Count(runDiscover(t, sim.Fabric, "--diff", cache, "--json"), `"cable_moved"`))

	slower, _ := startMixed(t, editedTopology(t, "4xEDR", "4xFDR"))
	assert.Empty(t, slower.Run("ibnetdiscover", "--diff", cache))
	assert.Equal(t, 2, strings.Count(runDiscover(t, slower.Fabric, "--diff", cache, "--json"), `"speed_changed"`))
}

func TestDiscoverNamesASilentSwitch(t *testing.T) {
	sim, sm := startMixed(t, mixedTopology())
	sm.Stop()
	sim.Console(`Error "%s" 100`, mixedOld)

	result := sim.Pmdaib("discover", "--exit-code")
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, `no answer behind 0x0002c9030000a300:5 "spine"`)
	assert.Contains(t, result.Stdout, "gateway")

	diff := runDiscover(t, sim.Fabric, "--diff", mixedTopology())
	assert.Contains(t, diff, `no answer: 0x0002c9030000a400:1 "old #4"`)
	assert.Contains(t, diff, "? Ca\t1 \"H-0002c90300001400\"")
	assert.NotContains(t, diff, "< ")
}

func TestDiscoverRefusesTheTablesThatIbsimCuts(t *testing.T) {
	sim, _ := startMixed(t, mixedTopology())
	result := sim.Pmdaib("discover", "--sa")
	assert.Equal(t, statusDiagsFailed, result.Status)
	assert.Contains(t, result.Stderr, "the table is incomplete")
	assert.Empty(t, result.Stdout)
}

func TestDiscoverMapsSeleneAsIbnetdiscoverDoes(t *testing.T) {
	testenv.Slow(t)
	sim := ibtest.StartIbsim(t, testenv.Corpus(t, testenv.Selene))
	host := sim.At(testenv.SeleneHost)
	host.OpenSM().Stop()

	ours := sortedParts(runDiscover(t, host), "\n\n")
	theirs := sortedParts(host.Run("ibnetdiscover"), "\n\n")
	require.Len(t, ours, 1+666+4341)
	require.Len(t, theirs, len(ours))
	for i := range theirs {
		require.Equal(t, theirs[i], ours[i])
	}
}
