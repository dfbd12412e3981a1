package hostlist_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/hostlist"
)

func expand(t *testing.T, list string) []string {
	t.Helper()
	hosts, err := hostlist.Expand(list)
	require.NoError(t, err)
	return hosts
}

func asSet(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":                        "",
		"gpu[003-006,009],login1": "gpu003 gpu004 gpu005 gpu006 gpu009 login1",
		"r[1-2]n[09-10]":          "r1n09 r1n10 r2n09 r2n10",
		" b\ta,,b\u00a0c\n":       "b a b c",
		"n[9-11, 007]":            "n9 n10 n11 n007",
		"n[098-100]-ib":           "n098-ib n099-ib n100-ib",
		"n[12]":                   "n12",
	} {
		assert.Equal(t, strings.Fields(want), expand(t, list), list)
	}
}

func TestExpandNamesTheFault(t *testing.T) {
	for list, want := range map[string]string{
		"a,gpu[1-2":                         `"gpu[1-2": its brackets do not pair up`,
		"gpu1]":                             "do not pair up",
		"gpu[[1]]":                          "want a number",
		"gpu[]":                             "want a number",
		"gpu[1,]":                           "want a number",
		"gpu[a-c]":                          `"a-c" in brackets`,
		"gpu[1-2-3]":                        "want a number",
		"gpu[6-3]":                          "6-3 runs backwards",
		"n[0-18446744073709551615]":         "want a number",
		strings.Repeat("n", 254) + "[9,10]": "the limit is 255 bytes",
	} {
		_, err := hostlist.Expand(list)
		assert.ErrorContains(t, err, want, list)
	}
}

func TestTooManyHostsAreRefusedBeforeAnyIsMade(t *testing.T) {
	assert.Len(t, expand(t, "r[1-512]n[1-512]"), hostlist.MaxHosts)
	for _, list := range []string{"r[1-512]n[1-512],x", "n[0-999999999999999999]", "n" + strings.Repeat("[1-65536]", 4)} {
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = hostlist.Expand(list) })
		require.ErrorIs(t, err, hostlist.ErrTooMany, list)
		assert.Less(t, allocations, 100.0, list)
	}
}

func TestFold(t *testing.T) {
	for hosts, want := range map[string]string{
		"": "",
		"login1 gpu009 gpu004 gpu003 gpu005 gpu004": "gpu[003-005,009],login1",
		"n10 n9 n n8":    "n,n[8-10]",
		"n099 n100 n1":   "n[1,099-100]",
		"n9 n010":        "n[9,010]",
		"r1n1 r1n2 r2n1": "r1n[1-2],r2n1",
		"a1-ib a2-ib":    "a1-ib,a2-ib",
	} {
		assert.Equal(t, want, hostlist.Fold(strings.Split(hosts, " ")), hosts)
	}
}

// randomHosts crowds names around the numbers at which their width changes.
func randomHosts(random *rand.Rand) []string {
	hosts := make([]string, 1+random.IntN(60))
	for i := range hosts {
		stem := []string{"n", "gpu-", "r1n", "r02n"}[random.IntN(4)]
		number := []int{0, 7, 97}[random.IntN(3)] + random.IntN(6)
		hosts[i] = fmt.Sprintf("%s%0*d", stem, 1+random.IntN(3), number)
	}
	return hosts
}

func TestExpandUndoesFold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		hosts := randomHosts(random)
		list := hostlist.Fold(hosts)
		back := expand(t, list)
		require.Equal(t, asSet(hosts), slices.Sorted(slices.Values(back)), list)
		require.Equal(t, list, hostlist.Fold(back), "the order of the hosts must not matter")
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("gpu[003-006,009],r[1-2]n[08-10] login1")
	f.Add("[1-3][999999999999999998-999999999999999999]\xff,]")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := hostlist.Expand(list)
		if err != nil {
			require.Empty(t, hosts)
			return
		}
		require.LessOrEqual(t, len(hosts), hostlist.MaxHosts)
		require.Equal(t, asSet(hosts), asSet(expand(t, hostlist.Fold(hosts))))
	})
}

func TestSlurmAgrees(t *testing.T) {
	testenv.Slow(t)
	scontrol := testenv.Tool(t, "scontrol")
	// scontrol wants a config, though it calls no daemon to expand a list.
	config := filepath.Join(t.TempDir(), "slurm.conf")
	require.NoError(t, os.WriteFile(config, []byte("ClusterName=test\nSlurmctldHost=localhost\nSlurmctldPort=1\n"), 0o600))

	lists := []string{"gpu[003-006,009],r[1-2]n[08-10],login1", "b a,b", "n[8-11,007,098-101]", "n[12]", "n[001-10]", "[1-3]"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		lists = append(lists, hostlist.Fold(randomHosts(random)))
	}
	for _, list := range lists {
		command := exec.CommandContext(t.Context(), scontrol, "show", "hostnames", list)
		command.Env = append(os.Environ(), "SLURM_CONF="+config)
		output, err := command.Output()
		require.NoError(t, err, list)
		assert.Equal(t, strings.Fields(string(output)), expand(t, list), list)
	}
}
