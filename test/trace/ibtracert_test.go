package trace_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

const firstCoreGUID = 0x2c9030000c000

// writeFatTree writes three levels of switches with four ports: 16 hosts in four pods, under four cores.
func writeFatTree(t *testing.T) (topology, roots string) {
	cables := map[string][]string{}
	join := func(a string, aPort int, b string, bPort int) {
		cables[a] = append(cables[a], fmt.Sprintf("[%d] %q[%d]\n", aPort, b, bPort))
		cables[b] = append(cables[b], fmt.Sprintf("[%d] %q[%d]\n", bPort, a, aPort))
	}
	name := func(kind string, i int) string { return fmt.Sprint(kind, i) }
	for i := range 16 {
		join(name("host", i), 1, name("leaf", i/2), 1+i%2)
		join(name("leaf", i/2), 3+i%2, name("spine", i/4*2+i%2), 1+i/2%2)
		join(name("spine", i/2), 3+i%2, name("core", i%4), 1+i/4)
	}
	var text, rootGUIDs strings.Builder
	for i := range 16 {
		fmt.Fprintf(&text, "Hca 1 %q\n%s\n", name("host", i), cables[name("host", i)][0])
	}
	for tier, kind := range []string{"core", "spine", "leaf"} {
		for i := 0; cables[name(kind, i)] != nil; i++ {
			slices.Sort(cables[name(kind, i)])
			fmt.Fprintf(&text, "switchguid=%#x\nSwitch 4 %q\n%s\n", firstCoreGUID+tier<<8+i, name(kind, i), strings.Join(cables[name(kind, i)], ""))
		}
	}
	for i := range 4 {
		fmt.Fprintf(&rootGUIDs, "%#x\n", firstCoreGUID+i)
	}
	topology, roots = filepath.Join(t.TempDir(), "tree.net"), filepath.Join(t.TempDir(), "roots")
	require.NoError(t, os.WriteFile(topology, []byte(text.String()), 0o600))
	require.NoError(t, os.WriteFile(roots, []byte(rootGUIDs.String()), 0o600))
	return topology, roots
}

var theirHop = regexp.MustCompile(`(?m)^\[(\d+)\] -> \w+ port \{0x[0-9a-f]+\}\[(\d+)\] lid \S+ "(.*)"$`)

// theirs returns each of ibtracert's hops as the port that it leaves by, and the node and port at which it arrives.
func theirs(on ibtest.Fabric, from, to mad.LID) (hops []string) {
	for _, match := range theirHop.FindAllStringSubmatch(on.Run("ibtracert", fmt.Sprint(from), fmt.Sprint(to)), -1) {
		hops = append(hops, fmt.Sprintf("%s>%s:%s", match[1], match[3], match[2]))
	}
	return hops
}

func (r route) asIbtracert() (hops []string) {
	for _, hop := range r.Hops {
		hops = append(hops, fmt.Sprintf("%d>%s:%d", hop.Ends[0].Port, hop.Ends[1].Name, hop.Ends[1].Port))
	}
	return hops
}

func TestTraceAgreesWithIbtracert(t *testing.T) {
	for _, c := range []struct {
		engine string
		lmc    int
		// used is the engine that OpenSM then routes with. Its ftree supports no LMC.
		used string
	}{{"minhop", 0, "minhop"}, {"updn", 0, "updn"}, {"ftree", 0, "ftree"}, {"minhop", 2, "minhop"}, {"updn", 2, "updn"}, {"ftree", 2, "minhop"}} {
		t.Run(fmt.Sprint(c.engine, " with LMC ", c.lmc), func(t *testing.T) {
			withoutCollector(t)
			file, roots := writeFatTree(t)
			on := ibtest.StartIbsim(t, file)
			sm := on.OpenSM("--routing_engine", c.engine, "--root_guid_file", roots, "--lmc", fmt.Sprint(c.lmc))
			require.Contains(t, sm.Log(), c.used+" tables configured on all switches")
			topology, err := fabric.Discover(t.Context(), on.Client(), fabric.Options{})
			require.NoError(t, err)
			var hosts, switches []*fabric.Port
			for port := range topology.AddressedPorts() {
				if port.Node.IsSwitch() {
					switches = append(switches, port)
				} else {
					hosts = append(hosts, port)
				}
			}
			require.EqualValues(t, c.lmc, hosts[0].LMC)

			random, paths, longest := rand.New(rand.NewPCG(1, 2)), 0, 0
			pairs := [][2]*fabric.Port{{switches[0], hosts[3]}, {hosts[5], switches[1]}, {hosts[0], hosts[1]}, {hosts[0], hosts[15]}}
			for range 24 >> c.lmc {
				order := random.Perm(len(hosts))
				pairs = append(pairs, [2]*fabric.Port{hosts[order[0]], hosts[order[1]]})
			}
			for _, pair := range pairs {
				distinct := map[string]bool{}
				for offset := range mad.LID(1) << pair[1].LMC {
					from, to := pair[0].LID+offset%(1<<pair[0].LMC), pair[1].LID+offset
					want := theirs(on.Fabric, from, to)
					require.NotEmpty(t, want)
					assert.Equal(t, want, trace(t, on.Fabric, 0, fmt.Sprint(from), fmt.Sprint(to)).asIbtracert(), "from %d to %d", from, to)
					distinct[fmt.Sprint(want)], longest = true, max(longest, len(want))
				}
				paths = max(paths, len(distinct))
			}
			assert.Equal(t, 6, longest)
			assert.Equal(t, c.lmc > 0, paths > 1, "a port's further LIDs take other paths")

			from, to := hosts[2], hosts[13]
			want := theirs(on.Fabric, from.LID, to.LID)
			assert.Equal(t, want, trace(t, on.Fabric, 0, from.Node.Description, to.Node.Description).asIbtracert())
			assert.Equal(t, want, trace(t, on.Fabric, 0, from.GUID.String(), to.Node.GUID.String()).asIbtracert())
		})
	}
}
