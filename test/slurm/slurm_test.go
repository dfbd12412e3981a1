package slurm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// These are a node's state and reason.
const (
	idle     = "idle none"
	narrowed = "drained pmdaib: ibsim0:1 runs at 1xHDR, not 4xHDR, on the cable to leaf1 port 3"
	reserved = "drained new memory"
)

var narrow = mad.Link{Width: mad.Width1x, Speed: mad.HDR}

func TestSlurmDrainsANodeWithANarrowLinkAndTakesItBack(t *testing.T) {
	if !isolated(t) {
		return
	}
	f := sim.Small()
	port := f.Port("node03")
	wide := port.Link()
	c := startCluster(t, ibtest.Serve(t, f).Name, asHealthCheck)
	c.await(idle, idle, idle)

	port.SetLink(narrow)
	c.await(idle, narrowed, idle)
	port.SetLink(wide)
	c.await(idle, idle, idle)

	t.Log("An administrator's reason outlasts both a fault and its repair.")
	c.run("scontrol", "update", "nodename=node03", "state=drain", "reason=new memory")
	for _, link := range []mad.Link{narrow, wide} {
		port.SetLink(link)
		c.awaitChecks()
		c.await(idle, reserved, idle)
	}
	c.run("scontrol", "update", "nodename=node03", "state=resume")

	t.Log("Losing the subnet manager, and then all that it had set up, drains nobody.")
	for _, lose := range []func(){f.StopSM, f.Unconfigure} {
		lose()
		c.awaitChecks()
		c.await(idle, idle, idle)
	}
}

func TestAsAPrologItKeepsAJobOffTheNode(t *testing.T) {
	if !isolated(t) {
		return
	}
	f := sim.Small()
	f.Port("node03").SetLink(narrow)
	c := startCluster(t, ibtest.Serve(t, f).Name, asProlog)
	c.await(idle, idle, idle)
	c.run("sbatch", "--nodelist=node03", "--chdir="+c.dir, "--wrap=touch ran")
	c.await(idle, narrowed, idle)
	assert.Equal(t, "PENDING\n", c.run("squeue", "-h", "-o", "%T"))
	assert.NoFileExists(t, c.path("ran"))
}
