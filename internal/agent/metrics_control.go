package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/monitor"
	"pmdaib/mad"
	"pmdaib/pmda"
)

const maxQueryTimeout = 30 * time.Second

// markNames are the instances of control.hiwat. The first 16 are the stock agent's.
var markNames = [mad.NumNarrowCounters]string{
	"ERR_SYM", "LINK_RECOVERS", "LINK_DOWNED", "ERR_RCV", "ERR_PHYSRCV", "ERR_SWITCH_REL", "XMT_DISCARDS",
	"ERR_XMTCONSTR", "ERR_RCVCONSTR", "ERR_LOCALINTEG", "ERR_EXCESS_OVR", "VL15_DROPPED",
	"XMT_BYTES", "RCV_BYTES", "XMT_PKTS", "RCV_PKTS", "XMT_WAIT", "QP1_DROPPED",
}

func controlMetrics() []metric {
	timeout := hostPorts.metric("", metricID{controlCluster, 0}, discrete(speed.Int32Type), monitor.Needs{},
		"Longest wait for a reply about the port, in milliseconds\n"+
			"Root may store from 1 to 30000. Whatever the value, a fetch does not wait long for a port that is slower than the rest, and leaves it to be retried in the background.",
		func(v *portView) value { return number(v.state.Timeout.Milliseconds()) })
	timeout.name, timeout.store = "control.query_timeout", storeTimeout

	return []metric{timeout, {
		name: "control.hiwat", id: metricID{controlCluster, 1}, kind: discrete(speed.Uint32Type), inDom: markInDom,
		help: "Value past which a narrow hardware counter is cleared\n" +
			"Only that counter is cleared, and only where no 64-bit counter replaces it and the clear setting allows. " +
			"The default is half of the counter's range. Root may store from 1 to its maximum.",
		emit: func(f *fetch) {
			selection := f.selection(markInDom)
			for counter, mark := range f.agent.monitor.Policy.Rules().Marks {
				f.add(int32(counter), number(mark).when(selection.Has(int32(counter))))
			}
		},
		store: storeMark,
	}}
}

func storeTimeout(a *Agent, stored pmda.Value) (func() error, error) {
	ports := a.monitor.Ports()
	i, found := slices.BinarySearchFunc(ports, stored.Instance, func(p *monitor.Port, instance int32) int { return cmp.Compare(p.Instance, instance) })
	if !found {
		return nil, pmda.ErrInstance
	}
	if stored.Int < 1 || stored.Int > maxQueryTimeout.Milliseconds() {
		return nil, pmda.ErrBadStore
	}
	return func() error {
		a.monitor.State.Lock()
		defer a.monitor.State.Unlock()
		ports[i].State.Timeout = time.Duration(stored.Int) * time.Millisecond
		return nil
	}, nil
}

func storeMark(a *Agent, stored pmda.Value) (func() error, error) {
	if stored.Instance < 0 || stored.Instance >= int32(mad.NumNarrowCounters) {
		return nil, pmda.ErrInstance
	}
	if stored.Uint < 1 || stored.Uint > mad.PortCounters.Fields[stored.Instance].Max() {
		return nil, pmda.ErrBadStore
	}
	return func() error {
		rules := a.monitor.Policy.Rules()
		rules.Marks[stored.Instance] = uint32(stored.Uint)
		a.monitor.SetRules(rules)
		return nil
	}, nil
}

// healthMetrics are about the agent itself.
func healthMetrics() []metric {
	row := func(leaf string, item uint32, k kind, help string, get func(*Agent) value) metric {
		return metric{
			name: "agent." + leaf, id: metricID{healthCluster, item}, kind: k, inDom: singular, help: help,
			emit: func(f *fetch) { f.add(pmda.NoInstance, get(f.agent)) },
		}
	}
	return []metric{
		row("mads_sent", 0, countKind, "Management datagrams that the agent has sent, retries included",
			func(a *Agent) value { return number(a.monitor.Stats().Sent) }),
		row("smps_sent", 1, countKind, "Those of mads_sent that were subnet management packets",
			func(a *Agent) value { return number(a.monitor.Stats().SMPs) }),
		row("timeouts", 2, countKind, "Queries that got no reply to any try",
			func(a *Agent) value { return number(a.monitor.Stats().Timeouts) }),
		row("retries", 3, countKind, "Queries sent again after a loss, or to a busy node",
			func(a *Agent) value { return number(a.monitor.Stats().Retries) }),
		row("clears_made", 4, countKind, "Times that the agent has cleared hardware counters of a port",
			func(a *Agent) value { return number(a.monitor.Policy.ClearsMade.Load()) }),
		row("clears_seen", 5, countKind, "Times that a port's counters were found cleared by something else\n"+
			"Totals carry on, but lack what was counted between the last reading and the clear.",
			func(a *Agent) value { return number(a.monitor.Policy.ClearsSeen.Load()) }),
		row("lid_doubts", 6, countKind, "Times that every LID had to be confirmed again\nA new subnet manager causes this, and so does a LID found on another node.",
			func(a *Agent) value { return number(a.monitor.Policy.Doubts.Load()) }),
		row("config_problems", 7, gaugeKind, "Problems in the config when it was last read\nThe agent's log and pmdaib check describe them.",
			func(a *Agent) value { return number(a.configProblems) }),
	}
}
