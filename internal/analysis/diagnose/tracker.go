// Package diagnose works out findings from a fabric's snapshots. It does no I/O.
//
// Each look at a snapshot sights some faults. A sighting opens a finding, or
// keeps one open. One that is no longer sighted ends only once its cause is known
// to be gone, so that a fault which hides another does not seem to mend it.
package diagnose

import (
	"maps"
	"slices"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// rule is how one kind of finding comes and goes.
type rule struct {
	sight func(*look)
	// mayLast reports whether a state that was not sighted may still hold. Nil
	// says that it cannot. An event lasts for the config's hold instead.
	mayLast func(*look, *finding.Finding) bool
	// blindToo has it sighted while nothing can be vouched for.
	blindToo bool
	// ofCable has it name its cable, and ofLoss say why its link went down.
	ofCable, ofLoss bool
}

var rules = map[finding.Kind]rule{
	finding.SubnetManager: {sight: sightManagers, mayLast: managersUnknown},
	finding.SwitchDown:    {sight: sightCutOffSwitches, mayLast: switchMayBeDown},
	finding.LinkDown:      {sight: sightDeadLinks, mayLast: linkMayBeDown, ofCable: true, ofLoss: true},
	finding.NodeSilent:    {sight: sightSilentNodes, mayLast: nodeMayBeSilent},
	finding.LinkFlapping:  {sight: sightCounts(finding.LinkFlapping), mayLast: mayNeverSettle, ofCable: true, ofLoss: true},
	finding.LinkErrors:    {sight: sightCounts(finding.LinkErrors), ofCable: true},
	finding.LinkDegraded:  {sight: sightDegradedLinks, mayLast: linkMayBeDegraded, ofCable: true},
	finding.Miscabled:     {sight: sightMiscabling, mayLast: cablingIsHidden, ofCable: true},
	finding.Discards:      {sight: sightCounts(finding.Discards), ofCable: true},
	finding.BER:           {sight: sightCableFaults(finding.BER), mayLast: cableMayBeFaulty, ofCable: true},
	finding.Optics:        {sight: sightCableFaults(finding.Optics), mayLast: cableMayBeFaulty, ofCable: true},
	finding.SwitchHealth:  {sight: sightDeviceHealth, mayLast: deviceMayBeUnwell},
	finding.Congestion:    congestionRule,
	finding.Blind:         {sight: sightBlindness, blindToo: true},
}

// Tracker follows one fabric. It belongs to one goroutine.
type Tracker struct {
	// OneLook is for a tracker that gets a single sweep. It then waits for nothing to pass.
	OneLook bool

	open map[string]*finding.Finding
	// waiting holds when each fault was first sighted that must last before it is a finding.
	waiting    map[string]time.Time
	counts     counts
	silences   silences
	cables     cables
	managers   managers
	congestion congestion
	index      index
	board      *Board
}

// Board is the open findings at one time. It is never changed once published.
type Board struct {
	// Open is in the order of [finding.WorstFirst].
	Open []*finding.Finding
	// Brief holds, in that order too, those that have ended within [BriefFor] of becoming news. Each is as it was last.
	Brief []*finding.Finding
	// Opened counts the findings of each kind since the agent's start.
	Opened map[finding.Kind]uint64
	// Watching says that the fabric has been swept and can be reached. Without that, silence proves nothing.
	Watching bool
	// MayBeStalled counts the ports of which the last sweep cannot tell whether they were
	// stalled for more than max_stall, since that depends on their unknown tick.
	MayBeStalled int
}

// Verdict is [finding.Judge] of some findings, or Unknown if the board could lack a worse one.
func (b *Board) Verdict(findings []*finding.Finding) finding.Verdict {
	verdict := finding.Judge(findings)
	if !b.Watching && verdict < finding.Verdict(finding.Critical) {
		return finding.Unknown
	}
	return verdict
}

// New returns a tracker that carries on from what was stored. Both may be nil.
func New(open []*finding.Finding, memory *finding.Memory) *Tracker {
	t := &Tracker{open: map[string]*finding.Finding{}, cables: newCables(), board: &Board{Opened: map[finding.Kind]uint64{}}}
	if memory == nil {
		memory = &finding.Memory{}
	}
	for _, f := range open {
		t.open[f.ID] = memory.Whole(f)
	}
	t.counts, t.managers = newCounts(memory.Judged), managers{master: memory.Master, known: memory.Managers}
	t.counts.runs = resumeRuns(open, memory)
	return t
}

// Memory returns what is to outlast a restart.
func (t *Tracker) Memory(now time.Time) *finding.Memory {
	unlisted, behind := map[string][]finding.End{}, map[string][]finding.End{}
	for id, f := range t.open {
		if len(f.MoreEnds) > 0 {
			unlisted[id] = f.MoreEnds
		}
		if len(f.MoreBehind) > 0 && f.Kind != finding.Congestion { // The next sweeps tell whom that holds up.
			behind[id] = f.MoreBehind
		}
	}
	return &finding.Memory{
		At: now, Master: t.managers.master, Managers: slices.Clone(t.managers.known),
		Judged: t.counts.judgedSoFar(), Unlisted: unlisted, UnlistedBehind: behind, Runs: t.counts.runs.toStore(),
	}
}

// Input is what one look takes in besides the snapshot.
type Input struct {
	Now time.Time
	// Muted may be nil.
	Muted func(*finding.Finding) bool
	// Troubles holds sentences about what keeps the agent itself from its work.
	Troubles []string
}

// Outcome is what one look has led to.
type Outcome struct {
	Board *Board
	// Changed holds the findings that opened, ended, gained a port, or changed in severity
	// or muting. Reworded holds those of which only the evidence has changed.
	Changed, Reworded []*finding.Finding
	// Left holds an ended finding for each list that has lost ports. These are for the history alone.
	Left []*finding.Finding
	// SawLoss says that a run of losses has begun or grown, which only the memory records until it is a finding.
	SawLoss bool
	// Due is when to look again, even if there is no new snapshot.
	Due time.Time
}

// longestRest bounds how late a sweep that never comes is noticed.
const longestRest = 10 * time.Second

// Update looks at a snapshot.
func (t *Tracker) Update(f *snapshot.Fabric, input Input) Outcome {
	input.Now = input.Now.Truncate(time.Millisecond) // This also drops the monotonic clock, which is not stored.
	l := newLook(t, f, input)
	t.counts.follow(l)
	t.cables.follow(l)
	for _, kind := range finding.Kinds {
		if rule := rules[kind]; l.watching || rule.blindToo {
			rule.sight(l)
		}
	}
	l.dropEffects()
	l.sightOverflow()
	t.waiting = l.stillWaiting

	var (
		outcome       Outcome
		begun, ceased []*finding.Finding
	)
	opened := maps.Clone(t.board.Opened)
	for id, sighted := range l.sighted {
		if t.open[id] == nil {
			opened[sighted.Kind]++
			begun = append(begun, sighted)
		}
		t.renew(l, sighted, &outcome)
	}
	for id, old := range t.open {
		if l.sighted[id] != nil {
			continue
		}
		if until, ended := l.ends(old); ended {
			closed := old.AsDuring(old.Since, until)
			closed.Until = &until
			outcome.Changed = append(outcome.Changed, closed)
			ceased = append(ceased, old)
			delete(t.open, id)
		} else {
			t.renew(l, old, &outcome)
		}
	}
	brief := l.briefFindings(begun, ceased)
	sameFindings := len(outcome.Changed)+len(outcome.Reworded) == 0 && len(t.open) == len(t.board.Open) && len(brief) == len(t.board.Brief)
	if !sameFindings || l.watching != t.board.Watching || t.congestion.mayBeStalled != t.board.MayBeStalled {
		t.board = &Board{
			Open: slices.SortedFunc(maps.Values(t.open), finding.WorstFirst), Brief: brief, Opened: opened,
			Watching: l.watching, MayBeStalled: t.congestion.mayBeStalled,
		}
	}
	outcome.Board, outcome.SawLoss, outcome.Due = t.board, l.sawLoss, l.due
	return outcome
}

// renew makes a finding the open one of its ID, unless it says nothing new.
func (t *Tracker) renew(l *look, latest *finding.Finding, outcome *Outcome) {
	next, old := *latest, t.open[latest.ID]
	next.Muted = l.isMuted(latest)
	if !next.Seen.IsZero() {
		l.lookAgainAt(next.Seen.Add(l.hold()))
	}
	if old != nil {
		next.Since, next.Changes = old.Since, old.Changes
		if !next.Seen.IsZero() { // A burst is no less serious once it has eased.
			next.Severity = max(next.Severity, old.Severity)
		}
	}
	if rules[next.Kind].ofCable {
		l.identify(&next, old)
	}
	if rules[next.Kind].ofLoss {
		l.explainLoss(&next)
	}
	switch {
	case old == nil || old.Severity != next.Severity || old.Muted != next.Muted:
		change := finding.Change{At: l.Now, Severity: next.Severity, Muted: next.Muted}
		next.Changes = slices.Concat(next.Changes, []finding.Change{change})
		if len(next.Changes) > 1+finding.MaxChanges {
			next.Changes = slices.Delete(next.Changes, 1, 2)
		}
		outcome.Changed = append(outcome.Changed, &next)
	case old.Joined != next.Joined:
		outcome.Changed = append(outcome.Changed, &next)
	case !sameWords(old, &next):
		outcome.Reworded = append(outcome.Reworded, &next)
	default:
		return
	}
	if left := l.leavers(old, &next); left != nil {
		outcome.Left = append(outcome.Left, left)
	}
	t.open[next.ID] = &next
}

func sameWords(a, b *finding.Finding) bool {
	return a.Text == b.Text && a.Advice == b.Advice && a.Seen.Equal(b.Seen) &&
		slices.Equal(a.Ends, b.Ends) && slices.Equal(a.Evidence, b.Evidence) && slices.Equal(a.Behind, b.Behind) &&
		slices.Equal(a.MoreEnds, b.MoreEnds) && slices.Equal(a.MoreBehind, b.MoreBehind) && slices.EqualFunc(a.Links, b.Links, slices.Equal)
}

// ends reports whether an open finding that was not sighted is over, and since when.
func (l *look) ends(f *finding.Finding) (until time.Time, ended bool) {
	rule, known := rules[f.Kind]
	switch {
	case !known || l.Standby || l.explained[f.ID]:
	case !f.Seen.IsZero():
		until = f.Seen.Add(l.hold())
		return until, !l.Now.Before(until)
	case !l.watching && (!rule.blindToo || l.Trouble == ""), rule.mayLast != nil && f.ID != overflowID(f.Kind) && rule.mayLast(l, f):
		return until, false
	}
	return l.Now, true
}
