package metrics

import (
	"cmp"
	"slices"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
	"pmdaib/pmda"
)

const maxQueryTimeout = 30 * time.Second

// hiwatNames are the instances of control.hiwat. The first 16 are the stock agent's.
var hiwatNames = [mad.NumNarrowCounters]string{
	"ERR_SYM", "LINK_RECOVERS", "LINK_DOWNED", "ERR_RCV", "ERR_PHYSRCV", "ERR_SWITCH_REL", "XMT_DISCARDS",
	"ERR_XMTCONSTR", "ERR_RCVCONSTR", "ERR_LOCALINTEG", "ERR_EXCESS_OVR", "VL15_DROPPED",
	"XMT_BYTES", "RCV_BYTES", "XMT_PKTS", "RCV_PKTS", "XMT_WAIT", "QP1_DROPPED",
}

func controlMetrics() []metric {
	timeout := hostPorts.metric("", metricID{controlCluster, 0}, discrete(speed.Int32Type), snapshot.Needs{},
		"Longest wait for a reply about the port, in milliseconds\n"+
			"Root may store from 1 to 30000. Whatever the value, a fetch does not wait long for a port that is slower than the rest, and leaves it to be retried in the background.",
		func(v *portView) value { return number(v.host.Timeout.Milliseconds()) })
	timeout.name, timeout.store = "control.query_timeout", storeTimeout

	return []metric{timeout, {
		name: "control.hiwat", id: metricID{controlCluster, 1}, kind: discrete(speed.Uint32Type), inDom: hiwatInDom,
		help: "Value past which a narrow hardware counter is cleared\n" +
			"Only that counter is cleared, and only where no 64-bit counter replaces it and the clear setting allows. " +
			"The default is half of the counter's range. Root may store from 1 to its maximum.",
		emit: func(f *fetch) {
			selection := f.selection(hiwatInDom)
			for counter, hiwat := range f.source.Agent().Hiwat {
				f.add(int32(counter), number(hiwat).when(selection.Has(int32(counter))))
			}
		},
		store: storeHiwat,
	}}
}

// hostPortIndex returns where an instance stands among the host's ports.
func (v *View) hostPortIndex(instance int32) (int, bool) {
	return slices.BinarySearchFunc(v.source.Host().Ports, instance, func(p *snapshot.HostPort, wanted int32) int { return cmp.Compare(p.Instance, wanted) })
}

func storeTimeout(v *View, stored pmda.Value) (func() error, error) {
	index, found := v.hostPortIndex(stored.Instance)
	if !found {
		return nil, pmda.ErrInstance
	}
	if stored.Int < 1 || stored.Int > maxQueryTimeout.Milliseconds() {
		return nil, pmda.ErrBadStore
	}
	return func() error {
		v.source.SetTimeout(index, time.Duration(stored.Int)*time.Millisecond)
		return nil
	}, nil
}

func storeHiwat(v *View, stored pmda.Value) (func() error, error) {
	if stored.Instance < 0 || stored.Instance >= int32(mad.NumNarrowCounters) {
		return nil, pmda.ErrInstance
	}
	if stored.Uint < 1 || stored.Uint > mad.PortCounters.Fields[stored.Instance].Max() {
		return nil, pmda.ErrBadStore
	}
	return func() error {
		v.source.SetHiwat(mad.Counter(stored.Instance), uint32(stored.Uint))
		return nil
	}, nil
}

// healthMetrics are about the agent itself.
func healthMetrics() []metric {
	row := func(leaf string, item uint32, k kind, help string, get func(snapshot.Agent) value) metric {
		return metric{
			name: "agent." + leaf, id: metricID{healthCluster, item}, kind: k, inDom: singular, help: help,
			emit: func(f *fetch) { f.add(pmda.NoInstance, get(f.source.Agent())) },
		}
	}
	return []metric{
		row("mads_sent", 0, countKind, "Management datagrams that the agent has sent, retries included",
			func(a snapshot.Agent) value { return number(a.Sent) }),
		row("smps_sent", 1, countKind, "Those of mads_sent that were subnet management packets",
			func(a snapshot.Agent) value { return number(a.SMPs) }),
		row("timeouts", 2, countKind, "Queries that got no reply to any try",
			func(a snapshot.Agent) value { return number(a.Timeouts) }),
		row("retries", 3, countKind, "Queries sent again after a loss, or to a busy node",
			func(a snapshot.Agent) value { return number(a.Retries) }),
		row("clears_made", 4, countKind, "Times that the agent has cleared hardware counters of a port",
			func(a snapshot.Agent) value { return number(a.ClearsMade) }),
		row("clears_seen", 5, countKind, "Times that a port's counters were found cleared by something else\n"+
			"Totals carry on, but lack what was counted between the last reading and the clear.",
			func(a snapshot.Agent) value { return number(a.ClearsSeen) }),
		row("lid_doubts", 6, countKind, "Times that every LID had to be confirmed again\nA new subnet manager causes this, and so does a LID found on another node.",
			func(a snapshot.Agent) value { return number(a.LIDDoubts) }),
		row("config_problems", 7, gaugeKind, "Problems in the config, and in the files that it names, when they were last read\nThe agent's log and pmdaib check describe them.",
			func(a snapshot.Agent) value { return number(a.ConfigProblems) }),
	}
}
