package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestMKeyFlags(t *testing.T) {
	const siteKey = 9
	key := func(args ...string) (mad.Key, error) {
		var a attachFlags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		a.add(flags)
		require.NoError(t, flags.Parse(args))
		return a.key(siteKey)
	}
	file := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(file, []byte("0x20\r\n"), 0o600))
	for want, args := range map[mad.Key][]string{siteKey: nil, 0: {"-y", "0"}, 16: {"--m_key=0x10"}, 32: {"--m_key-file", file}} {
		got, err := key(args...)
		require.NoError(t, err)
		assert.Equal(t, uint64(want), uint64(got), args)
	}

	_, err := key("-y", "0xsecret")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")
	_, err = key("-y", "1", "--m_key-file", file)
	assert.ErrorContains(t, err, "not both")
}

func TestLongAttachFlagsLeaveTheLettersFree(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(attachFlags).addLong(flags)
	flags.VisitAll(func(flag *pflag.Flag) { assert.Empty(t, flag.Shorthand, flag.Name) })
	assert.NoError(t, flags.Parse([]string{"--Ca", "mlx5_0", "--Port=2"}))
}

func TestCommandsSendEachPortItsOwnKeys(t *testing.T) {
	testenv.Slow(t)
	f := sim.Small()
	on := ibtest.Serve(t, f)
	open := runDiscover(t, on, "--sa")

	var mKeys, pmKeys strings.Builder
	keyOf := func(node *sim.Node) uint64 { return 0x5ec7e7<<32 | uint64(node.GUID)&0xffffff }
	for _, node := range f.Nodes() {
		node.SetMKey(mad.Key(keyOf(node)), true)
		node.SetPMKey(mad.Key(keyOf(node) + 1))
	}
	for _, port := range f.LinkedPorts() {
		fmt.Fprintf(&mKeys, "%v %#x\n", port.GUID, keyOf(port.Node))
		fmt.Fprintf(&pmKeys, "%v %#x\n", port.GUID, keyOf(port.Node)+1)
	}
	mKeyFile, pmKeyFile := filepath.Join(t.TempDir(), "m"), filepath.Join(t.TempDir(), "pm")
	require.NoError(t, os.WriteFile(mKeyFile, []byte(mKeys.String()), 0o600))
	require.NoError(t, os.WriteFile(pmKeyFile, []byte(pmKeys.String()), 0o600))
	keys := []string{"--guid2mkey", mKeyFile, "--guid2pmkey", pmKeyFile}

	assert.Equal(t, sortedParts(open, "\n\n"), sortedParts(runDiscover(t, on, keys...), "\n\n"))
	assert.Contains(t, on.Pmdaib(append([]string{"discover"}, keys...)...).Stderr, "each port has its own M_Key")

	perfquery := func(args string) string {
		result := on.Pmdaib(slices.Concat([]string{"perfquery"}, keys, strings.Fields(args))...)
		require.Zero(t, result.Status, "%s: %s", args, result.Stderr)
		return result.Stdout
	}
	far := f.Port("leaf1:3")
	far.Add(mad.SymbolErrors, 7)
	f.Origin().Add(mad.SymbolErrors, 9)
	byLID, byGUID := fmt.Sprint(far.LID(), " 3"), fmt.Sprint("-G ", far.GUID, " 3")
	for args, want := range map[string]string{"": "9", byLID: "7", byGUID: "7"} {
		assert.Equal(t, want, ibtest.Fields(perfquery(args))["SymbolErrorCounter"], args)
	}
	// These two need SMPs as well, to count the ports and to choose the layout.
	assert.GreaterOrEqual(t, strings.Count(perfquery(fmt.Sprint("-l -a ", far.LID())), "SymbolErrorCounter"), 8)
	assert.Contains(t, perfquery("-T "+byLID), "PortExtendedSpeedsCounters")
	perfquery("-R " + byLID)
	assert.Equal(t, "0", ibtest.Fields(perfquery(byLID))["SymbolErrorCounter"])
	for _, node := range f.Nodes() {
		assert.Zero(t, node.KeyViolations(), node.Name())
	}

	assert.NotZero(t, on.Pmdaib("perfquery", "--timeout=100", "--guid2mkey", mKeyFile).Status, "the PM_Key must have been needed")

	require.NoError(t, os.WriteFile(mKeyFile, []byte(strings.Replace(mKeys.String(), " 0x", " ", 1)), 0o600))
	f.ResetStats()
	for _, command := range []string{"discover", "perfquery"} {
		result := on.Pmdaib(append([]string{command}, keys...)...)
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, "guid2mkey: "+mKeyFile+":1: want a port GUID and its key")
		assert.NotContains(t, result.Stdout+result.Stderr, "5ec7e7")
	}
	assert.Empty(t, f.Stats().MADs, "a MAD without its key would raise a trap")
}
