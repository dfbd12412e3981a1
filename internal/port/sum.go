package port

import (
	"time"

	"pmdaib/mad"
)

// Error counters seldom move, so a switch is first asked for their sum over all
// its ports, and port by port only if that has changed. A clear of one port can
// cancel out new errors on another; maxSumAge bounds how long that stays hidden.
const (
	maxSumAge   = time.Minute
	minSumPorts = 4
)

type narrowValues = [mad.NumNarrowCounters]uint32

// errorSum is a switch's sum, read just before its ports last were.
type errorSum struct {
	values narrowValues
	at     instant // 0 if there is none to compare with
	// expires comes sooner for some switches than for others, to spread the load.
	expires time.Time
}

// sumState is the sum's part in one round.
type sumState struct {
	used       bool
	comparable bool // every port's counters were read after the sum in values
	answered   bool
	unchanged  bool
	watched    mad.CounterSet // the counters whose change matters
	values     narrowValues   // the old sum, until the new one arrives
	at         window
}

func planSum(job *job, items []item, now time.Time) sumState {
	node := job.node
	if !job.isSwitch || !node.capabilities.Has(mad.PMAAllPorts) || job.sources.narrow&mad.TrafficCounters != 0 {
		return sumState{}
	}
	state := sumState{values: node.sum.values, comparable: node.sum.at != 0 && now.Before(node.sum.expires)}
	// XmitWait moves wherever there is traffic, so it is left to its 64-bit form where that works.
	state.watched = job.sources.narrow &^ mad.SetOf(mad.XmitWait)
	ports := 0
	for i := range items {
		if item := &items[i]; item.want&Errors != 0 {
			ports++
			if !item.port.Counters.wideReplaces(mad.XmitWait) {
				state.watched = job.sources.narrow
			}
			// A switch may leave its management port out of the sum.
			state.comparable = state.comparable && item.number != 0 && item.port.Counters.narrowAt.sent >= node.sum.at
		}
	}
	state.used = ports >= minSumPorts
	return state
}

// sumAnswered spares the ports' own queries if the sum shows that none has changed.
func (r *round) sumAnswered(job *job, reply *mad.Reply, err error) {
	sum := &job.sum
	if sum.answered = true; err != nil {
		return
	}
	var latest reading
	latest.takeNarrow(reply)
	sum.unchanged = sum.comparable
	for counter := range sum.watched.All() {
		sum.unchanged = sum.unchanged && latest.narrow[counter] == sum.values[counter] && !mayBeFull(latest.narrow[counter])
	}
	if sum.values, sum.at = latest.narrow, latest.narrowAt; !sum.unchanged {
		return
	}
	for _, q := range r.queries[job.afterSum:job.end] {
		reading := &r.items[q.item].reading
		reading.narrowAt, reading.narrowUnchanged = sum.at, true
	}
	job.end = job.afterSum
}

// mayBeFull reports whether a sum could be stuck. It tests every width, since
// some agents cap a sum at the width of another field.
func mayBeFull(value uint32) bool {
	return value == 1<<4-1 || value == 1<<8-1 || value == 1<<16-1 || value == 1<<32-1
}

// commitSum keeps the new sum for comparison, if it accounts for all that the
// ports show. One that leaves a counter out would hide its changes.
func commitSum(job *job, items []item) {
	if !job.sum.used || job.sum.unchanged {
		return
	}
	node := job.node
	node.sum = errorSum{}
	if job.sum.at.received == 0 {
		return
	}
	var (
		ofPorts [mad.NumNarrowCounters]uint64
		counted [256]bool // a port can be both monitored and somebody's neighbour
	)
	for i := range items {
		if item := &items[i]; !counted[item.number] && item.reading.narrowAt.received != 0 {
			counted[item.number] = true
			for counter := range job.sum.watched.All() {
				ofPorts[counter] += uint64(item.reading.narrow[counter])
			}
		}
	}
	for counter, total := range ofPorts {
		if total > uint64(job.sum.values[counter]) {
			return
		}
	}
	const shares = 16
	life := maxSumAge/2 + maxSumAge/2*time.Duration(job.lid%shares)/shares
	node.sum = errorSum{values: job.sum.values, at: job.sum.at.received, expires: job.sum.at.received.time().Add(life)}
}
