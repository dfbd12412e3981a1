package guides

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

const (
	configPath = "/var/lib/pcp/pmdas/infiniband/config"
	// nodes makes two spines, and three leaves with 20 hosts each.
	nodes = 65
)

// prelude goes before each command. It aims all that sends MADs at the simulator.
const prelude = `
sudo() { "$@"; }
pmdaib() {
	case "$* " in
	"health "*"--local "*) set -- "$@" --ibsim "$SIM" --state "$PWD/state" ;;
	"check "* | "discover "* | "trace "* | "perfquery "* | *" --direct "*) set -- "$@" --ibsim "$SIM" ;;
	"cables "*) set -- "$@" --fabric ibsim0:1 ;;
	esac
	"$PMDAIB" "$@"
}
`

// squeue fills in the format that is its last argument, for each line of the file "jobs".
const squeue = `#!/bin/sh
for format; do :; done
while read -r id user nodes name start; do
	echo "$format" | sed "s/%[Ai]/$id/g; s/%T/RUNNING/; s/%S/$start/; s/%e/NONE/; s/%N/$nodes/; s/%u/$user/; s/%P/batch/; s/%j/$name/"
done <"${0%/*}/jobs"
`

// machine is the host on which a page's reader types.
type machine struct {
	*testing.T
	pmcd   *pcptest.PMCD
	fabric *sim.Fabric
	socket ibtest.Fabric
	// private turns a page's paths, adapter and addresses into the test's own, and public turns them back.
	private, public *strings.Replacer
	env             []string
	started         bool
}

func newMachine(t *testing.T) *machine {
	fabric, err := sim.FatTree(nodes)
	require.NoError(t, err)
	fabric.SetLoad(0.2)
	m := &machine{T: t, fabric: fabric}
	m.socket = ibtest.Serve(t, m.fabric)
	m.pmcd = pcptest.New(t)
	m.pmcd.Configure()
	m.env = append(m.pmcd.LinkCompanions(), "TZ=UTC", "LC_ALL=C", "no_proxy=*", "PMDAIB="+ibtest.Binary(t), "SIM="+m.socket.Name, "PCP_PMCDCONF_PATH="+m.pmcd.Path("pmcd.conf"))

	var there, back []string
	for public, private := range map[string]string{
		"/var/lib/pcp":            m.pmcd.Path("var"),
		"/var/log/pcp":            m.pmcd.Path("log"),
		"/etc/pcp/pmcd/pmcd.conf": m.pmcd.Path("pmcd.conf"),
		"/etc/pcp/grafana":        m.pmcd.Path("etc/grafana"),
		"mlx5_0":                  attach.SimulatedDevice,
		":9315":                   ":" + pcptest.FreePort(t),
	} {
		there, back = append(there, public, private), append(back, private, public)
	}
	m.private, m.public = strings.NewReplacer(there...), strings.NewReplacer(back...)

	require.NoError(t, os.Mkdir(m.pmcd.Path("bin"), 0o755))
	require.NoError(t, os.WriteFile(m.pmcd.Path("bin/squeue"), []byte(squeue), 0o755))
	m.append(m.pmcd.Path("bin/jobs"))
	// The name map is off so that this machine's names stay out of the pages.
	m.append(configPath, "sweep = 1s", `node_name_map = ""`)
	return m
}

// startAgent starts or restarts it, as Install does.
func (m *machine) startAgent() {
	agent := pcptest.Simulated(m, m.socket)
	agent.Env = append(agent.Env, "TZ=UTC", "PATH="+m.pmcd.Path("bin")+":"+os.Getenv("PATH"))
	m.pmcd.Start(agent)
	m.started = true
}

// startJob waits for a whole second, as Slurm's times are, so that the job starts after all earlier steps.
func (m *machine) startJob(job string) {
	start := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(start))
	m.append(m.pmcd.Path("bin/jobs"), fmt.Sprint(job, " ", start.Unix()))
}

// append takes a relative path from the folder in which commands run.
func (m *machine) append(path string, lines ...string) {
	path = m.private.Replace(path)
	if !filepath.IsAbs(path) {
		path = m.pmcd.Path("tmp", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(m, err)
	for _, line := range lines {
		_, err = fmt.Fprintln(file, m.private.Replace(line))
		require.NoError(m, err)
	}
	require.NoError(m, file.Close())
}

// run returns the lines of a command's output and error output, and its exit status.
func (m *machine) run(command string) (lines []string, status int) {
	if !m.started {
		m.startAgent()
	}
	cmd := m.pmcd.Command("timeout", fmt.Sprint(testenv.Patience.Seconds()), "sh", "-c", prelude+m.private.Replace(command))
	cmd.Env = append(cmd.Env, m.env...)
	output, err := cmd.CombinedOutput()
	require.NotNil(m, cmd.ProcessState, "%s: %v", command, err)
	for line := range strings.Lines(strings.Trim(m.public.Replace(string(output)), "\n")) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines, cmd.ProcessState.ExitCode()
}
