package read

import (
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// On a torus, and under LASH or DFSSSP routing, each path has a service level that
// keeps it out of a credit loop. Counter queries use it like any other packet.
// Whoever learns a LID from the SA asks for its path too, and a collector asks
// for all paths at once.

// Nothing shows a reroute that keeps the LIDs, so without a collector each path is
// asked for again. Thousands of hosts may be doing so, and so each picks its own time.
const (
	// A level stands for between one and two levelAges.
	levelAge = 30 * time.Minute
	// levelSpread is within how long it is asked for once the LIDs are in doubt.
	levelSpread = 5 * time.Minute
)

// levels holds the service level of the path to each LID, where that is not 0.
type levels map[mad.LID]uint8

func (l levels) take(path []byte) {
	lid, level := mad.LID(mad.PathDestinationLID.Get(path)), uint8(mad.PathSL.Get(path))
	if level == 0 {
		delete(l, lid)
	} else {
		l[lid] = level
	}
}

// aim points the visit at a LID.
func (v *visit) aim(lid mad.LID) { v.lid, v.level = lid, v.levels[lid] }

// learnLevel follows an answer from the SA, so it never waits for a dead one.
// If the path is unknown, the last level stands.
func (v *visit) learnLevel(lid mad.LID) {
	from := v.subnet.lid
	if from == 0 {
		v.unlocked(func() { from, _ = v.uplink.Subnet.Address() })
	}
	reply, err := v.ask(mad.PathBetween(from, lid, mad.FullMember|mad.DefaultPartition))
	if err == nil {
		v.levels.take(reply.Data)
	}
}

// levelDue returns when the node's path is to be asked for again, or never. The
// switch at the end of the local cable is found without the SA, and stays so.
func (n *node) levelDue() instant {
	foundBySA := func(p *port) bool { return p.is(watched) || p.is(neighbour) && !n.hasRoute }
	if n.local || n.lid == 0 || n.poller.collector != nil || !slices.ContainsFunc(n.ports, foundBySA) {
		return never
	}
	return n.levelUntil
}

func (n *node) trustLevel() { n.levelUntil = n.poller.now() + levelAge + rand.N(levelAge) }

func (n *node) doubtLevel() { n.levelUntil = min(n.levelUntil, n.poller.now()+rand.N(levelSpread)) }

func (v *visit) renewLevel() {
	if n := v.node; n.levelDue() <= v.now() {
		n.trustLevel()
		v.begin(n, nil, nil).learnLevel(n.lid)
	}
}

// askForLevels starts to read all levels. The function that it returns waits for
// them, but not for long, since a fabric can be swept without a subnet manager.
func (c *Collector) askForLevels(uplink *attach.Conn) (await func()) {
	if c.awaitLevels != nil {
		return c.awaitLevels
	}
	done, until := pace.NewSignal(), time.Now().Add(mad.DefaultTimeout)
	c.awaitLevels = func() { c.await(c.life, done, until) }
	c.goroutines.Go(func() {
		defer close(done)
		_, from := uplink.Subnet.Address()
		table, err := uplink.Do(c.life, mad.PathsFrom(from.Prefix, uplink.GUID))
		c.locked(func() { c.takeLevels(table, err) })
	})
	return c.awaitLevels
}

// takeLevels replaces all levels. Without an answer, the last ones stand.
func (c *Collector) takeLevels(table *mad.Reply, err error) {
	c.awaitLevels = nil
	if err != nil {
		c.log.Debug("no paths from the subnet manager", zap.Error(err))
		return
	}
	clear(c.levels)
	for path := range table.Records(mad.PathRecordSize) {
		c.levels.take(path)
	}
}
