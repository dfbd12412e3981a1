package check

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/host"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

func onTree(t *testing.T, tree hosttest.Tree, config string) result {
	t.Helper()
	t.Setenv(host.RootVariable, tree.Root)
	return runCheck(t, Options{ConfigPath: writeFile(t, config)})
}

func oneAdapter(t *testing.T, files hosttest.Files) hosttest.Tree {
	tree := hosttest.NewTree(t)
	tree.Add("mlx5_0", "mlx5_core", hosttest.Files{"ports/1/counters/symbol_error": "3", "ports/1/pkeys/0": "0xffff", "ports/1/lid": "0x5"})
	tree.Write("mlx5_0", files)
	return tree
}

func TestNoDriver(t *testing.T) {
	tree := hosttest.NewTree(t)
	tree.Write("../../bus/pci/devices", hosttest.Files{"0000:00:01.0/class": "0x020000"})
	onTree(t, tree, "").expect(1, `PROBLEM +there is no RDMA device, and the PCI bus shows no`)
	tree.Write("../../bus/pci/devices", hosttest.Files{"0000:3b:00.0/class": "0x020700"})
	onTree(t, tree, "").expect(1, `PROBLEM +.* has an adapter at 0000:3b:00.0$`, `Fix: .*modprobe mlx5_ib`)
}

func TestPortsInSysfs(t *testing.T) {
	for name, test := range map[string]struct {
		files    hosttest.Files
		config   string
		problems int
		line     string
	}{
		"well":        {nil, "", 0, `ok +its counters come from sysfs \(1 standard, 0 .*a captured tree`},
		"RoCE":        {hosttest.Files{"ports/1/link_layer": "Ethernet", "ports/1/pkeys/0": "0x0"}, "", 0, `ok +.* from sysfs .* because .*RoCE ports take no MADs`},
		"RoCE fabric": {hosttest.Files{"ports/1/link_layer": "Ethernet"}, "fabric via mlx5_0:1", 1, `PROBLEM +the fabric cannot be swept: .*RoCE`},
		"RoCE down":   {hosttest.Files{"ports/1/link_layer": "Ethernet", "ports/1/state": "1: DOWN"}, "", 1, `Fix: .*ip link`},
		"virtual":     {hosttest.Files{"device/physfn/class": "0x020700"}, "", 0, `ok +.* from sysfs .* because .*virtual function`},
		"disabled":    {hosttest.Files{"ports/1/state": "1: DOWN", "ports/1/phys_state": "3: Disabled"}, "", 1, `PROBLEM +.*the port is disabled`},
		"no SM":       {hosttest.Files{"ports/1/state": "2: INIT"}, "", 1, `PROBLEM +.*no subnet manager`},
		"no state":    {hosttest.Files{"ports/1/state": "?"}, "", 1, `PROBLEM +the kernel does not give the state`},
		"no P_Key":    {hosttest.Files{"ports/1/pkeys/0": "0x8001"}, "", 1, `PROBLEM +the P_Key table has neither`},
		"limited":     {hosttest.Files{"ports/1/pkeys/0": "0x8001", "ports/1/pkeys/1": "0x7fff"}, "", 0, `note +.*limited member`},
		"saturated":   {hosttest.Files{"ports/1/counters/symbol_error": "65535"}, "", 1, `PROBLEM +stuck .*SymbolErrorCounter$`},
	} {
		t.Run(name, func(t *testing.T) {
			onTree(t, oneAdapter(t, test.files), test.config).expect(test.problems, test.line)
		})
	}
}

func TestSparePortIsNoProblemUnlessNamed(t *testing.T) {
	tree := oneAdapter(t, nil)
	tree.Add("mlx5_1", "mlx5_core", hosttest.Files{"ports/1/state": "1: DOWN", "ports/1/phys_state": "2: Polling"})
	onTree(t, tree, "").expect(0, `note +the link is down`)
	onTree(t, tree, "fabric via mlx5_1:1").expect(2, `PROBLEM +the link is down`)

	tree.Hang("mlx5_1/ports/1/state")
	r := onTree(t, tree, "exclude_devices = mlx5_1")
	r.expect(0, `note +left out .*: mlx5_1`)
	assert.NotContains(t, r.text, "Port mlx5_1")
}

func TestSampleHosts(t *testing.T) {
	hosttest.Sample(t, hosttest.EightAdapters, func(t *testing.T, tree hosttest.Tree) {
		r := onTree(t, tree, "")
		r.expect(strings.Count(r.text, "PROBLEM  stuck"), `PROBLEM +stuck .*: LinkDownedCounter, ExcessiveBufferOverrunErrors$`,
			`^Port mlx5_bond_0:1 \(RoCE`, `ok +the link is active at 400 Gb/s`)
		assert.Equal(t, 9, strings.Count(r.text, "come from sysfs"))
	})
	hosttest.Sample(t, hosttest.MixedDrivers, func(t *testing.T, tree hosttest.Tree) {
		onTree(t, tree, "").expect(0, `^Port hfi1_0:1 \(Omni-Path`, `from sysfs .* because .*Omni-Path`, `^Port mlx4_0:2 \(InfiniBand`)
	})
}

// TestDeviceFiles puts a made-up tree in the place of /sys/class and /dev/infiniband, in private namespaces.
func TestDeviceFiles(t *testing.T) {
	testenv.Slow(t)
	unshare := testenv.Tool(t, "unshare")
	if output, err := exec.Command(unshare, "-rm", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, "user namespaces: "+string(output))
	}
	tree := oneAdapter(t, nil)
	run := func(makeDevice string) result {
		// The second namespace drops root's right to open any file.
		script := `mount --bind "$1/sys/class" /sys/class && mount -t tmpfs none /dev && mkdir /dev/infiniband && : >/dev/null && ` +
			makeDevice + ` && exec unshare -U "$2" check -c "$3"`
		command := exec.Command(unshare, "-rm", "sh", "-c", script, "sh", tree.Root, ibtest.Binary(t), writeFile(t, ""))
		output, _ := command.CombinedOutput()
		t.Log("\n" + string(output))
		assert.Equal(t, 1, command.ProcessState.ExitCode())
		return result{t, string(output), strings.Count(string(output), "PROBLEM")}
	}
	// The other problem is that no agent is registered.
	run("true").expect(2, `PROBLEM +.*no umad device`, `Fix: .*modprobe ib_umad`, `ok +.* from sysfs .* because the port cannot be opened`)
	tree.Write("../infiniband_mad/umad3", hosttest.Files{"ibdev": "mlx5_0", "port": "1"})
	run("true").expect(2, `PROBLEM +.*umad3.*no such file`, `Fix: .*container`)
	run("(umask 777; : >/dev/infiniband/umad3)").expect(2, `PROBLEM +.*umad3.*permission denied`, `Fix: run as root`)
}

func TestConfigAndItsFiles(t *testing.T) {
	tree, certificates := oneAdapter(t, nil), patest.Certificates(t)
	files := func(names, baseline, key string) string {
		return fmt.Sprintf("node_name_map = %s\nbaseline = %s\nlisten = 127.0.0.1:3245\n"+
			"tls_cert = %[3]s/loopback.pem\ntls_key = %[3]s/%s\ntls_client_ca = %[3]s/ca.pem\n", names, baseline, certificates, key)
	}
	good := files(writeFile(t, "0x1 \"one\"\n"), ibtest.SmallTopology(), "loopback.key")
	for _, text := range []string{good, "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n\r\n")} {
		onTree(t, tree, text).expect(0, `ok +node_name_map .* has 1 name`, `ok +baseline .* has 6 nodes`, `ok +tls_cert .* is valid`)
	}
	onTree(t, tree, files(tree.Path("absent"), writeFile(t, "nonsense\n"), "nameless.key")).
		expect(3, `PROBLEM +node_name_map: .*no such file`, `PROBLEM +baseline: `, `PROBLEM +TLS: .*does not match`)
	onTree(t, tree, "plan = "+writeFile(t, "From,Port,To,Port\na,1,b,1\n")+"\nplan = "+writeFile(t, "nonsense\n")+"\n").
		expect(1, `ok +plan .* has 1 cable`, `PROBLEM +plan: .*no row names`)
	onTree(t, tree, "swep = 1s\n\nsweep = \x1b[2Jsoon\n").expect(2, `PROBLEM +.*file:1: .*sweep`, `PROBLEM +.*file:3: `, `Fix: .*SIGHUP`, `^Port mlx5_0:1`)
	runCheck(t, Options{ConfigPath: tree.Path("absent")}).expect(1, `PROBLEM +.*no such file`)
}

func TestWithoutPCP(t *testing.T) {
	t.Setenv("PCP_CONF", filepath.Join(t.TempDir(), "absent"))
	t.Setenv(host.RootVariable, oneAdapter(t, nil).Root)
	runCheck(t, Options{}).expect(0, `note +without PCP there is no default config`, `note +PCP is not installed`)
}

func TestRegisteredAgent(t *testing.T) {
	s, config := ibtest.Serve(t, sim.Small()), writeFile(t, "swep = 1s\n")
	p := pcptest.Start(t, pcptest.InfiniBand(t, nil, ibtest.Binary(t), "--ibsim", s.Name, "-c", config))
	expect := func(name, pmcdConf string, problems int, patterns ...string) {
		t.Run(name, func(t *testing.T) {
			for _, setting := range append(p.Env(), "PCP_PMCDCONF_PATH="+writeFile(t, pmcdConf)) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			runCheck(t, Options{Ibsim: s.Name}).expect(problems, patterns...)
		})
	}
	const removed = "#infiniband 91 pipe binary old -c /old\n"
	registered := removed + "infiniband\t91\tpipe\tbinary\tpmdaib -d 91 -c " + config + " # ours\n"
	expect("not registered", removed, 0, `ok +there is no such file`, `note +the agent is not registered`)
	expect("bad config", registered, 1, `^Config `+config, `ok +the agent is registered`, `the agent runs, but found problems`)

	require.NoError(t, os.WriteFile(config, nil, 0o600))
	p.Restart()
	expect("well", registered, 0, `ok +the agent runs, and logs to `+p.Path("log/pmcd/infiniband.log"))

	p.Start(pcptest.InfiniBand(t, nil, "false"))
	expect("dead agent", registered, 0, `pmcd runs, but the agent does not`)
	p.Stop()
	expect("no pmcd", registered, 0, `pmcd does not answer`)
}

func TestALinkThatTheAgentHasSeenFailIsNoSparePort(t *testing.T) {
	tree := oneAdapter(t, nil)
	for _, device := range []string{"1", "2"} {
		tree.Add("mlx5_"+device, "mlx5_core", hosttest.Files{"ports/1/gids/0": "fe80:0000:0000:0000:0002:c903:0000:00f" + device})
	}
	down := hosttest.Files{"ports/1/state": "1: DOWN", "ports/1/phys_state": "2: Polling"}
	tree.Write("mlx5_2", down)
	p := pcptest.Start(t, pcptest.InfiniBand(t, []string{host.RootVariable + "=" + tree.Root}, ibtest.Binary(t)))
	for _, setting := range append(p.Env(), "PCP_PMCDCONF_PATH="+writeFile(t, "infiniband 91 pipe binary pmdaib\n")) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	onTree(t, tree, "").expect(0, `note +the link is down`)
	tree.Write("mlx5_1", down)
	onTree(t, tree, "").expect(1, `PROBLEM +the link of mlx5_1:1 has been up, and has failed`, `Fix: .*pmstore -i mlx5_1:1 infiniband.port.failed 0`)

	// A link that is a problem already is not one twice.
	tree.Write("mlx5_0", down)
	onTree(t, tree, "").expect(3, `PROBLEM +the link is down`)
}

func TestTheRegisteredSimulatorIsFollowed(t *testing.T) {
	running, stopped := ibtest.Serve(t, sim.Small()).Name, ibtest.SocketName()
	// Without pminfo on the PATH, no pmcd of this machine is asked.
	t.Setenv("PATH", t.TempDir())
	register := func(arguments string) {
		t.Setenv("PCP_PMCDCONF_PATH", writeFile(t, "infiniband 91 pipe binary pmdaib -d 91 "+arguments+" -c "+writeFile(t, "")+"\n"))
	}
	for _, arguments := range []string{"--ibsim " + running, `"--ibsim=` + running + `"`} {
		register(arguments)
		runCheck(t, Options{}).expect(1, `note +the agent is registered with --ibsim `+running, `ok +its counters are read by MADs`,
			`PROBLEM +pmcd does not answer`)
	}

	register("--ibsim " + stopped)
	runCheck(t, Options{}).expect(2, `Fix: start the simulator, .*--ibsim `+stopped)
	runCheck(t, Options{Ibsim: running}).expect(0, `ok +its counters are read by MADs`)
	onTree(t, oneAdapter(t, nil), "").expect(0, `^Port mlx5_0:1`)
}

func TestOneSlowPlaneIsAProblem(t *testing.T) {
	const noSMI, withSMI, gid = "0xa751ec48", "0xa751e848", "fe80:0000:0000:0000:0002:c903:0000:0001"
	tree := oneAdapter(t, hosttest.Files{"ports/1/gids/0": gid, "ports/1/cap_mask": noSMI, "ports/1/rate": "800 Gb/sec (4X XDR)"})
	tree.Add("smi0", "mlx5_core", nil)
	for _, plane := range []string{"1", "2", "3", "4"} {
		tree.Write("smi0/ports/"+plane,
			hosttest.Files{"link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "200 Gb/sec (1X XDR)", "gids/0": gid, "cap_mask": withSMI})
	}
	onTree(t, tree, "").expect(0, `active at 800 Gb/s`)
	tree.Write("smi0/ports/3", hosttest.Files{"rate": "100 Gb/sec (1X NDR)"})
	onTree(t, tree, "").expect(1, `PROBLEM +a plane is slow or down: they run at 200, 200, 100, 200 Gb/s`)
}
