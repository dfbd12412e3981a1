package kernel

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
	"pmdaib/test/kernel/relay"
)

// testLocalHealth runs `pmdaib health --local` with no PATH, as Slurm does.
func testLocalHealth(t *testing.T) {
	const nobody = 65534
	for name, c := range map[string]struct {
		quirks relay.Quirks
		user   uint32
		// seesFarEnd is false where sysfs is all that there is.
		seesFarEnd bool
	}{
		"root":         {seesFarEnd: true},
		"no QP0":       {quirks: relay.NoQP0, seesFarEnd: true},
		"SMPs refused": {quirks: relay.RefusesSMPs, seesFarEnd: true},
		"GRH required": {quirks: relay.NeedsGRH},
		"another user": {user: nobody},
	} {
		t.Run(name, func(t *testing.T) {
			f, own := smallFabric()
			adapter := plugRelay(t, own, c.quirks)
			state, err := os.MkdirTemp("/", "state")
			require.NoError(t, err)
			require.NoError(t, os.Chown(state, int(c.user), 0))
			check := func(status int, args ...string) string {
				command := exec.Command(agentPath, append([]string{"health", "--local", "--state", state, "--config", os.DevNull}, args...)...)
				command.Env = []string{"PCP_CONF=/nonexistent"} // The agents of earlier tests have left their links behind.
				command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.user, Gid: c.user}}
				output, err := command.CombinedOutput()
				require.Equal(t, status, command.ProcessState.ExitCode(), "%v: %s", err, output)
				return string(output)
			}
			assert.Contains(t, check(0), "pmdaib: healthy, 1 link up\n")

			own.Add(mad.SymbolErrors, 500)
			own.Peer().Add(mad.SymbolErrors, 700)
			report := check(1)
			assert.Contains(t, report, "node02 port 1 counted 500 symbol errors")
			if c.seesFarEnd {
				assert.Contains(t, report, "leaf1 port 2 counted 700 symbol errors")
			} else {
				assert.Contains(t, report, "The far end of "+local+" is not judged")
			}
			check(0, "--forget")

			require.NoError(t, adapter.Unplug())
			assert.Contains(t, check(2), "pmdaib: "+local+" has gone with its adapter")

			// The relay's sysfs shows the link as it was when the adapter was plugged in.
			own.SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
			plugRelay(t, own, c.quirks)
			assert.Contains(t, check(1), "pmdaib: "+local+" runs at 1xHDR, not 4xHDR")
			assert.Zero(t, f.Stats().Sets)
		})
	}
}
