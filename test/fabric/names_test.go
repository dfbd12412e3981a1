package fabric_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/testutil/testenv"
)

// Each command gets an /etc of its own, in private namespaces.
func TestADamagedSiteMapStopsNoCommand(t *testing.T) {
	testenv.Slow(t)
	const siteMap = "/etc/rdma/ib-node-name-map"
	unshare := testenv.Tool(t, "unshare")
	if output, err := exec.Command(unshare, "-rm", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, "user namespaces: "+string(output))
	}
	_, socket := small(t)
	run := func(words string) (output string, err error) {
		const script = `mount -t tmpfs none /etc && mkdir /etc/rdma && echo "<<<<<<< HEAD" >"$0" && exec "$@"`
		command := socket.PmdaibCommand(strings.Fields(words)...)
		command.Path, command.Args = unshare, append([]string{unshare, "-rm", "sh", "-c", script, siteMap}, command.Args...)
		printed, err := command.CombinedOutput()
		return string(printed), err
	}
	for _, words := range []string{"health --direct --nodes node02", "cables --nodes node02", "trace node02 node03", "perfquery node02", "discover"} {
		output, err := run(words)
		assert.NoError(t, err, "%s: %s", words, output)
		assert.Equal(t, 1, strings.Count(output, "warning: "+siteMap+":1:"), "%s: %s", words, output)
		output, err = run(words + " --node-name-map " + siteMap)
		assert.Error(t, err, words)
		assert.Contains(t, output, siteMap+":1:", words)
	}
}
