package site

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
	"pmdaib/pmda"
)

func TestPmrepViewsShowWhatWasPlanted(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	s := startCollector(t, f, "")
	hot, bad, congested, pulled := f.Port("leaf1:2"), f.Port("leaf1:3"), f.Port("leaf2:1"), f.Port("leaf3:4")
	hot.MakeHot()
	bad.SetRate(mad.RcvErrors, 50)
	congested.MakeCongested()
	pulled.Pull()
	f.Origin().Add(mad.SymbolErrors, 77)

	views := map[string]string{
		"ib":                `ibsim0:1 +Active +200 +4[6-9]\d\d\.\d +4[6-9]\d\d\.\d `, // a fifth of 25e9 bytes, in MiB
		"ib-errors":         `ibsim0:1 +77 +0 `,
		"ib-links":          `ibsim0:1 +Active +1 +4 +200 +0 +0 +leaf1 +1\n`,
		"ib-fabric":         `ibsim0:1 +5 +11 +18 +1 +0 `,
		"ib-groups":         `ibsim0:1/All +\d+\.\d +N/A +N/A +9\d\.\d +[1-9]`,
		"ib-top":            `ibsim0:1/1 +9\d\.\d +` + key(hot) + ` leaf1 .* node02\n`,
		"ib-top-errors":     `ibsim0:1/1 +\d+ +` + key(bad) + ` leaf1 .* node03\n`,
		"ib-top-congestion": `ibsim0:1/1 +\d+ +` + key(congested) + ` leaf2 .* node05\n`,
		"ib-findings":       `ibsim0:1/link_down/.* 2 +0 +The link from leaf3 port 4 to node12 port 1 is down`,
		"ib-changes":        `ibsim0:1/node_removed/.* "node12" is gone`,
	}
	var sections []string
	for _, match := range regexp.MustCompile(`(?m)^\[(.+)\]$`).FindAllStringSubmatch(read(t, s.Path("etc/pmrep/infiniband.conf")), -1) {
		sections = append(sections, match[1])
	}
	assert.ElementsMatch(t, sections, slices.Collect(maps.Keys(views)))

	for view, want := range views {
		s.await(view+" to match "+want, func() bool {
			return regexp.MustCompile(want).MatchString(s.run("pmrep", "-s", "2", "-t", "0.5", ":"+view))
		})
	}
}

func TestPmrepShowsAMovedCableWhole(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	from, to, host := f.Port("leaf3:4"), f.Port("leaf3:5"), f.Port("node12")
	other := f.Port("node11")
	f.Node("leaf3").Rename("MF0;hall2-row14-leaf3:MQM9700/U1")
	f.Node("node11").Rename("hall2-row14-gpu011 mlx5_10")
	f.Node("node12").Rename("hall2-row14-gpu012 mlx5_10")
	s := startCollector(t, f, "")
	host.Pull()
	other.Pull()
	from.Connect(other)
	to.Connect(host)

	want := regexp.MustCompile(`and now leads to \S+ "[^"]+"\n`)
	s.await("a whole move", func() bool { return want.MatchString(s.run("pmrep", ":ib-changes")) })
}

func TestPmchartAcceptsItsViews(t *testing.T) {
	t.Parallel()
	s := startCollector(t, healthyFabric(), "")
	views, err := os.ReadDir(s.Path("var/config/pmchart"))
	require.NoError(t, err)
	require.NotEmpty(t, views)
	for _, view := range views {
		// The second -C has it look up the metrics too.
		assert.Empty(t, s.run("pmchart", "-C", "-C", "-c", view.Name()))
	}
}

// addLinuxAgent has pmcd load PCP's agent for the kernel, without which atop stops.
func (s *site) addLinuxAgent() {
	s.t.Helper()
	pcp, err := pmda.LoadConfig()
	require.NoError(s.t, err)
	s.run("pmnsmerge", "-f", s.Path("root"), filepath.Join(pcp.Get("PCP_VAR_DIR"), "pmns/root_linux"), s.Path("merged"))
	require.NoError(s.t, os.Rename(s.Path("merged"), s.Path("root")))
	require.NoError(s.t, os.Symlink(filepath.Join(pcp.Get("PCP_PMDAS_DIR"), "linux"), s.Path("var/pmdas/linux")))
	s.write("pmcd.conf", read(s.t, s.Path("pmcd.conf"))+"linux 60 dso linux_init "+s.Path("var/pmdas/linux/pmda_linux.so")+"\n")

	pid, err := strconv.Atoi(s.Info("pmcd.pid")["pmcd.pid"][""])
	require.NoError(s.t, err)
	require.NoError(s.t, syscall.Kill(pid, syscall.SIGHUP))
	s.await("the linux agent", func() bool {
		output, _ := s.Try("pminfo", "-f", "hinv.ncpu")
		return strings.Contains(output, " value ")
	})
}

func TestAtopShowsTheLocalPort(t *testing.T) {
	t.Parallel()
	s := startSite(t, healthyFabric(), "")
	s.addLinuxAgent()
	// The port's name, LID, lanes and rate, then bytes and packets each way.
	assert.Regexp(t, `(?m)^IFB .* ibsim0:1 1 4 200( [1-9]\d*){4}$`, s.run("pcp-atop", "-P", "IFB", "1", "2"))
}
