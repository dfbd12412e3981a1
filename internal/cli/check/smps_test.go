package check

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// failingSMPs is a file on which every write fails: one for the local port with
// EINVAL, as its firmware command does, and any other with beyond unless that is nil.
type failingSMPs struct {
	mad.Transport
	beyond error
}

func (f failingSMPs) Send(packets []mad.Packet) (int, error) {
	const atHopCount = 7
	switch header, _ := mad.ParseHeader(packets[0].Data); {
	case header.Class == mad.ClassDirectedSMP && packets[0].Data[atHopCount] == 0:
		return 0, unix.EINVAL
	case f.beyond != nil:
		return 0, f.beyond
	default:
		return f.Transport.Send(packets)
	}
}

func TestAPortWithoutSMPsIsNotBlamedOnAKey(t *testing.T) {
	without := func(cause error) func(*sim.Port) attach.Link {
		return func(port *sim.Port) attach.Link { return attach.LinkWithoutSMPs(port.Attach(), 1, cause) }
	}
	failing := func(beyond error) func(*sim.Port) attach.Link {
		return func(port *sim.Port) attach.Link {
			return attach.LinkWithSMPs(port.Attach(), failingSMPs{port.Attach(), beyond}, 1)
		}
	}
	const connectX6, connectX8, command = "MT4123", "MT4131", "`rdma dev add smi-mlx5_0 type SMI parent mlx5_0`"
	for name, c := range map[string]struct {
		model    string
		link     func(*sim.Port) attach.Link
		problems int
		line     string
	}{
		"no QP0":          {connectX6, without(attach.ErrNoQP0), 0, `note +the port cannot send SMPs: it has no QP0, so`},
		"no SMI device":   {connectX8, without(attach.ErrNoQP0), 0, `note +.*` + command},
		"SELinux":         {connectX8, without(fmt.Errorf("%w: register on QP0: %w", mad.ErrNoSMI, unix.EACCES)), 0, `note +.*SELinux`},
		"each send fails": {connectX6, failing(unix.EPERM), 0, `note +the port cannot send SMPs: .*firmware gives this host no use of QP0`},
		// The kernel gives one error for both, so both are named.
		"key or firmware": {connectX6, failing(nil), 1, `PROBLEM +the adapter fails to send an SMP: invalid argument.*M_Key.*firmware.*\n +Fix: .*mkey_file.*dmesg`},
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.Small()
			tree := oneAdapter(t, hosttest.Files{
				"hca_type": c.model, "ports/1/lid": "0x1", "ports/1/sm_lid": "0x1", "ports/1/gids/0": "fe80:0000:0000:0000:" + f.Origin().GUID.Colons(),
			})
			t.Setenv(host.RootVariable, tree.Root)
			options := Options{
				ConfigPath: writeFile(t, strings.ReplaceAll(fabricLine+portLines(f.Origin(), f.Port("node02")), "ibsim0", "mlx5_0")),
				open: func(source *attach.Source, local *host.Port) (*attach.Conn, error) {
					return source.Connect(local, c.link(f.Origin())), nil
				},
			}
			synctest.Test(t, func(t *testing.T) {
				r := runCheck(t, options)
				r.expect(c.problems, c.line, `ok +its counters are read by MADs`, `ok +the cable leads to port 1 of .*"leaf1"`,
					`ok +the fabric can be discovered from here, from the subnet manager's records`, `ok +node02-1 is port 1`)
				assert.Equal(t, name == "key or firmware", strings.Contains(r.text, "M_Key"))
				assert.Equal(t, name == "no SMI device", strings.Contains(r.text, "rdma dev add"))
			})
		})
	}
}
