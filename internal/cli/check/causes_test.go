package check

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// computeNode is node02 of the small fabric, with a sysfs tree of its own.
type computeNode struct {
	*testing.T
	fabric *sim.Fabric
	own    *sim.Port
	tree   hosttest.Tree
	open   func() mad.Transport
}

func newComputeNode(t *testing.T) *computeNode {
	f := sim.Small()
	own := f.Port("node02")
	tree := oneAdapter(t, hosttest.Files{
		"ports/1/lid": fmt.Sprintf("%#x", uint16(own.LID())), "ports/1/sm_lid": "0x1", "ports/1/gids/0": "fe80:0000:0000:0000:" + own.GUID.Colons(),
	})
	t.Setenv(host.RootVariable, tree.Root)
	return &computeNode{t, f, own, tree, func() mad.Transport { return own.Attach() }}
}

// check runs on a clock that jumps, since most of these ports make it wait for a timeout.
func (n *computeNode) check(config string) (r result) {
	options := Options{
		ConfigPath: writeFile(n.T, strings.ReplaceAll(config, "ibsim0", "mlx5_0")),
		open: func(source *attach.Source, local *host.Port) (*attach.Conn, error) {
			return source.Connect(local, attach.LinkWithSMPs(n.open(), n.open(), 1)), nil
		},
	}
	synctest.Test(n.T, func(t *testing.T) { r = runCheck(t, options) })
	r.t = n.T
	assert.NotContains(n, strings.ToLower(r.text), "5ec7e7")
	return r
}

func keyOf(node *sim.Node) mad.Key { return mad.Key(0x5ec7e7<<32 | uint64(node.GUID)&0xffffff) }

// keyFile lists the key of every port, plus an offset that makes it wrong unless it is 0.
func (n *computeNode) keyFile(offset mad.Key) string {
	var text strings.Builder
	for _, port := range n.fabric.LinkedPorts() {
		fmt.Fprintf(&text, "%v %#x\n", port.GUID, uint64(keyOf(port.Node)+offset))
	}
	return writeFile(n.T, text.String())
}

func (n *computeNode) violations() (count int) {
	for _, node := range n.fabric.Nodes() {
		count += node.KeyViolations()
	}
	return count
}

const fromSysfs = `ok +its counters come from sysfs \(1 standard, .*\), because `

// needsGRH is a file on which the kernel calls every address invalid.
type needsGRH struct{ mad.Transport }

func (needsGRH) Send([]mad.Packet) (int, error) { return 0, unix.EINVAL }

func TestAPortThatNeedsAGRHIsNotBlamedOnTheManager(t *testing.T) {
	n := newComputeNode(t)
	n.open = func() mad.Transport { return needsGRH{n.own.Attach()} }
	alone := n.check("")
	alone.expect(0, `note +the adapter sends only packets with a global route header`, fromSysfs+`it takes no MADs`)
	collector := n.check(fabricLine + portLines(n.fabric.Port("node05")))
	collector.expect(2, `PROBLEM +the fabric cannot be swept: .*GRH`, `PROBLEM +1 configured port cannot be reached: .*GRH`, `Fix: name another port`)
	assert.NotRegexp(t, "opensm|M_Key|dmesg", alone.text+collector.text)
}

func TestALimitedMemberIsToldWhyItsCountersComeFromSysfs(t *testing.T) {
	n := newComputeNode(t)
	n.own.SetPKeys(0x7fff)
	n.tree.Write("mlx5_0", hosttest.Files{"ports/1/pkeys/0": "0x7fff"})
	r := n.check("")
	r.expect(0, fromSysfs+`a limited member of the default partition`, `ok +the cable leads to port 2 of .*"leaf1"`)
	assert.NotRegexp(t, "opensm|M_Key|dmesg", r.text)
}

func TestPMKeys(t *testing.T) {
	n := newComputeNode(t)
	n.own.Node.SetPMKey(keyOf(n.own.Node))
	n.check("").expect(0, fromSysfs+`it has a PM_Key`, `ok +the cable leads to port 2 of .*"leaf1"`)

	for _, node := range n.fabric.Nodes() {
		node.SetPMKey(keyOf(node))
	}
	lines := portLines(n.own, n.fabric.Port("node05"))
	causes := []string{fromSysfs + `it has a PM_Key`, `PROBLEM +the cable leads to .*PM_Key`, `PROBLEM +node05-1 .*PM_Key`}
	n.check(lines).expect(2, append(causes, "Fix: .*`guid2pmkey = FILE`")...)
	n.check(lines+"guid2pmkey = "+n.keyFile(1)).expect(2, append(causes, `Fix: make sure that .* has the port's PM_Key`)...)

	before := n.violations()
	n.check(lines+"guid2pmkey = "+n.keyFile(0)).expect(0, `ok +each port's PM_Key comes from`, `ok +its counters are read by MADs`, `ok +node05-1 is port 1`)
	assert.Equal(t, before, n.violations())
}

func TestAnMKeyForEachPort(t *testing.T) {
	n := newComputeNode(t)
	for _, node := range n.fabric.Nodes() {
		node.SetMKey(keyOf(node), true)
	}
	lines := fabricLine + portLines(n.own, n.fabric.Port("node05"))
	n.check(lines+"guid2mkey = "+n.keyFile(0)).expect(0, `ok +each port's M_Key comes from`, `ok +the cable leads to port 2 of .*"leaf1"`,
		`ok +the fabric can be discovered from here, from the subnet manager's records`, `ok +node05-1 is port 1`)
	assert.Zero(t, n.violations())

	const refused = `PROBLEM +the port answers counter queries but not SMPs`
	n.check(lines).expect(1, refused, "Fix: .*`guid2mkey = FILE`")
	n.check(lines+"guid2mkey = "+n.keyFile(1)).expect(1, refused, `Fix: make sure that .* has the port's M_Key`)

	// With these keys discovery needs the SA, so the fabric is lost without it.
	n.fabric.StopSM()
	dead := n.check(fabricLine + "guid2mkey = " + n.keyFile(0))
	dead.expect(3, `PROBLEM +the fabric cannot be swept: the subnet manager does not answer`)
	assert.NotContains(t, dead.text, "can be discovered")
}

func TestBadFilesOfKeys(t *testing.T) {
	n := newComputeNode(t)
	open := n.keyFile(0)
	require.NoError(t, os.Chmod(open, 0o644))
	for path, cause := range map[string]string{
		open:             `chmod 600`,
		open + ".absent": `no such file`,
		writeFile(t, ""): `it holds no key`,
		writeFile(t, "0x1 0x5ec7e7\n\n0x2 5ec7e7\n"): `:3: want a port GUID and its key`,
		writeFile(t, "0x1 0x5ec7e7\n0x1 0x5ec7e70"):  `:2: an earlier line gives this port another key`,
	} {
		for _, setting := range []string{"guid2mkey", "guid2pmkey"} {
			r := n.check(setting + " = " + path)
			r.expect(1, `PROBLEM +`+setting+`: .*`+cause, `ok +its counters are read by MADs`)
			assert.NotContains(t, r.text, "_Key comes from")
		}
	}
}
