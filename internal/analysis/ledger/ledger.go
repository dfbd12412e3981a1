// Package ledger gives each job the traffic of its hosts' ports. It does no I/O.
//
// The scheduler is asked seldom, and tells of a job only after it has begun or
// ended. So readings are held until a list of jobs is newer than they are.
package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/job"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/hostlist"
)

// Ledger follows the jobs on all of a collector's fabrics. It belongs to one goroutine.
type Ledger struct {
	accounts map[job.Run]*account
	hosts    map[string]*host // by name, in lower case
	meters   map[fabric.Place]*meter
	feeds    map[config.Via]*feed
	fabrics  []Watched // as last observed
	scopes   map[config.Via]scopes

	// listedAt is when the scheduler was last asked, and firstListedAt when this ledger first heard from it.
	listedAt, firstListedAt time.Time
	sweep                   time.Duration
}

// account is a job whose totals are not final.
type account struct {
	job.Record
	// names holds the nodes that the job has now, as in the hostlist present.
	names   []string
	present string
	hosts   []*host // one for each name
	// shared and unseen hold the names in the record's hostlists.
	shared, unseen map[string]bool
}

// feed is one fabric.
type feed struct {
	last   *snapshot.Sweep
	config *config.Config
	plugs  []plug
}

// plug is a host's port in a fabric.
type plug struct {
	host  string
	place fabric.Place
	source
	meter *meter
}

// New returns a ledger that carries on from the records that were not final when the scheduler was last asked.
func New(open []*job.Record, listedAt time.Time) *Ledger {
	l := &Ledger{accounts: map[job.Run]*account{}, feeds: map[config.Via]*feed{}, hosts: map[string]*host{}, listedAt: listedAt}
	for _, record := range open {
		a := &account{Record: *record, shared: setOf(record.Shared), unseen: setOf(record.Unseen)}
		a.names, a.present = expand(record.Nodes), record.Nodes
		l.accounts[record.Run()] = a
	}
	l.placeJobs()
	return l
}

func expand(list string) []string {
	names, _ := hostlist.Expand(list) // Every list was checked as it came from the scheduler.
	slices.Sort(names)
	return slices.Compact(names)
}

func setOf(list string) map[string]bool {
	set := map[string]bool{}
	for _, name := range expand(list) {
		set[name] = true
	}
	return set
}

func fold(set map[string]bool) string { return hostlist.Fold(slices.Collect(maps.Keys(set))) }

// patience is how long a port's next reading is waited for.
func (l *Ledger) patience() time.Duration { return max(time.Minute, 3*l.sweep) }

func (l *Ledger) host(name string) *host {
	name = strings.ToLower(name)
	if l.hosts[name] == nil {
		l.hosts[name] = &host{}
	}
	return l.hosts[name]
}

// Observe takes in the sweeps that it has not seen yet, and reports whether there were any, or other findings.
func (l *Ledger) Observe(fabrics []Watched) (news bool) {
	l.fabrics = fabrics
	fabrics = slices.DeleteFunc(slices.Clone(fabrics), func(f Watched) bool { return f.Standby || len(f.Sweeps) == 0 })
	for via := range l.feeds {
		if !slices.ContainsFunc(fabrics, func(f Watched) bool { return f.Via == via }) {
			delete(l.feeds, via)
			l.plugIn()
		}
	}
	for _, f := range fabrics {
		l.sweep = f.Config.Sweep
		if l.feeds[f.Via] == nil {
			l.feeds[f.Via] = &feed{}
		}
		for _, sweep := range f.Sweeps[slices.Index(f.Sweeps, l.feeds[f.Via].last)+1:] {
			l.read(f.Fabric, sweep)
			news = true
		}
	}
	if news {
		l.settle()
	}
	return news || l.findingsChanged()
}

func (l *Ledger) read(f *snapshot.Fabric, sweep *snapshot.Sweep) {
	feed := l.feeds[f.Via]
	before := feed.last
	if before == nil || before.Ports != sweep.Ports || feed.config != f.Config {
		feed.plugs = findPlugs(f, sweep.Ports)
		l.plugIn()
	}
	for _, p := range feed.plugs {
		p.meter.read(p.source, before, sweep)
	}
	feed.last, feed.config = sweep, f.Config
}

// findPlugs takes each link at the end that exactly one collector reads.
func findPlugs(f *snapshot.Fabric, ports *snapshot.Ports) (plugs []plug) {
	for _, slot := range ports.Listed {
		switch p := ports.At(slot); {
		case !p.Cabled && !p.Expected:
		case p.Node.Role == fabric.CA:
			plugs = append(plugs, plug{host: fabric.HostName(p.Node.Name), place: p.Place(), source: source{slot, false}})
		case p.Peer != nil && p.Peer.Role == fabric.CA && f.Config.ExcludeNodes.Match(p.Peer.Role, p.Peer.Name, p.Peer.GUID):
			plugs = append(plugs, plug{host: fabric.HostName(p.Peer.Name), place: p.PeerPlace(), source: source{slot, true}})
		}
	}
	return plugs
}

// plugIn gives each port one meter, and each host its meters. Two fabrics
// may know of one port, and then the one that takes over carries on with its totals.
func (l *Ledger) plugIn() {
	for _, h := range l.hosts {
		h.meters = nil
	}
	old := l.meters
	l.meters = make(map[fabric.Place]*meter, len(old))
	for _, feed := range l.feeds {
		for i, p := range feed.plugs {
			m := l.meters[p.place]
			if m == nil {
				m = old[p.place]
				if m == nil {
					m = newMeter()
				}
				h := l.host(p.host)
				l.meters[p.place], h.meters = m, append(h.meters, m)
			}
			feed.plugs[i].meter = m
		}
	}
}

func (l *Ledger) settle() {
	if l.listedAt.IsZero() {
		return
	}
	for _, h := range l.hosts {
		h.settle(instantOf(l.listedAt), l.patience())
	}
}

// List takes in the scheduler's answer to a question that was put at some time.
// It returns the records that have become final, and forgets them.
func (l *Ledger) List(jobs []job.Job, at time.Time) (final []*job.Record) {
	listed := make(map[job.Run]bool, len(jobs))
	for _, j := range jobs {
		a := l.accounts[j.Run()]
		if a == nil && !j.Running() && !j.End.Add(job.Resolution).After(l.listedAt) {
			continue // It was in an earlier list.
		}
		if a == nil {
			a = &account{shared: map[string]bool{}, unseen: map[string]bool{}}
			l.accounts[j.Run()] = a
		}
		a.update(j, at)
		listed[j.Run()] = true
	}
	l.placeJobs()
	l.endUnlisted(listed, at)
	l.listedAt = at
	if l.firstListedAt.IsZero() {
		l.firstListedAt = at
	}
	l.arrangeJobs()
	l.settle()
	for run, a := range l.accounts {
		if l.isFinal(a) {
			record := l.record(a)
			record.Final = true
			final = append(final, record)
			delete(l.accounts, run)
		}
	}
	return final
}

// update keeps in the record every node that the job has ever had.
func (a *account) update(j job.Job, at time.Time) {
	nodes := a.Nodes
	if j.Nodes != a.present && (nodes == "" || !j.Completing) {
		ever := setOf(nodes)
		a.names, a.present = expand(j.Nodes), j.Nodes
		for _, name := range a.names {
			if !ever[name] {
				ever[name], a.unseen[name] = true, true
			}
		}
		nodes, a.Unseen = fold(ever), fold(a.unseen)
	}
	a.Job, a.Vanished = j, false
	a.Nodes = nodes
	if j.Running() {
		a.Seen = at
	}
}

// endUnlisted ends the jobs that have been requeued or forgotten. Nobody knows
// when that was, but it was before another job got one of the hosts.
func (l *Ledger) endUnlisted(listed map[job.Run]bool, at time.Time) {
	for run, a := range l.accounts {
		if listed[run] || !a.Running() {
			continue
		}
		a.Vanished, a.End = true, slices.MinFunc([]time.Time{at, a.Seen.Add(l.patience())}, time.Time.Compare).Truncate(job.Resolution)
		for _, h := range a.hosts {
			for _, next := range h.stays {
				if next.Start.Add(job.Resolution).After(a.Seen) && next.Start.After(a.Start) && next.Start.Before(a.End) {
					a.End = next.Start
				}
			}
		}
	}
}

// placeJobs gives each host its jobs, and forgets a host that has neither a job nor a port.
func (l *Ledger) placeJobs() {
	for name, h := range l.hosts {
		if len(h.stays)+len(h.meters) == 0 {
			delete(l.hosts, name)
		}
		h.stays = nil
	}
	for _, a := range l.accounts {
		a.hosts = a.hosts[:0]
		for _, name := range a.names {
			h := l.host(name)
			a.hosts, h.stays = append(a.hosts, h), append(h.stays, stay{account: a})
		}
	}
}

func (l *Ledger) arrangeJobs() {
	sharing := map[*account]map[*host]bool{}
	for _, h := range l.hosts {
		for i, s := range h.stays {
			h.stays[i].from, h.stays[i].until = instantOf(s.Start), never
			if !s.Running() {
				h.stays[i].until = instantOf(s.End)
			}
		}
		h.arrange(func(a *account) {
			if len(a.shared) < len(a.names) || a.present != a.Nodes {
				if sharing[a] == nil {
					sharing[a] = map[*host]bool{}
				}
				sharing[a][h] = true
			}
		})
	}
	for a, hosts := range sharing {
		for i, h := range a.hosts {
			if hosts[h] {
				a.shared[a.names[i]] = true
			}
		}
		a.Shared = fold(a.shared)
	}
}

// isFinal reports whether a job has ended, and nothing more will be learnt of it.
func (l *Ledger) isFinal(a *account) bool {
	end := a.End.Add(job.Resolution)
	switch {
	case a.Running() || end.After(l.listedAt):
		return false
	case min(l.listedAt.Sub(end), l.listedAt.Sub(l.firstListedAt)) > l.patience():
		return true
	case a.Completing || len(l.feeds) == 0:
		return false
	}
	for _, h := range a.hosts {
		for _, m := range h.meters {
			if m.downAt == never && (len(m.readings) == 0 || m.readings[0].at < instantOf(end)) {
				return false
			}
		}
	}
	return true
}

// record returns a copy of what is known of a job.
func (l *Ledger) record(a *account) *job.Record {
	unseen, due := len(a.unseen), 0.0
	from, until := instantOf(a.Start), never
	if !a.Running() {
		until = instantOf(a.End)
	}
	for i, h := range a.hosts {
		for _, m := range h.meters {
			due += max(0, from.secondsTo(min(until, m.settledTo(instantOf(l.listedAt), l.patience()))))
			if m.downAt > from && len(a.unseen) > 0 {
				delete(a.unseen, a.names[i])
			}
		}
	}
	if len(a.unseen) < unseen {
		a.Unseen = fold(a.unseen)
	}
	// A port that has left the fabric is no less missing from the totals.
	a.Due = max(a.Due, due)
	return new(a.Record)
}
