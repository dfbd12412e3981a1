package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
)

// Limits on mutes.
const (
	MaxMutes    = 1000
	LongestMute = 366 * 24 * time.Hour
	maxReason   = 1000
)

type mute struct {
	finding.Mute
	targets config.Targets
}

// mutes is replaced, never changed.
type mutes []mute

// compileMutes keeps one that cannot be understood, so that it can be listed and ended.
func compileMutes(stored []finding.Mute) (compiled mutes) {
	for _, m := range stored {
		targets, _ := config.ParseTargets(m.Targets) // It then covers nothing.
		compiled = append(compiled, mute{m, targets})
	}
	return compiled
}

func (all mutes) stored() (stored []finding.Mute) {
	for _, m := range all {
		stored = append(stored, m.Mute)
	}
	return stored
}

func (all mutes) after(now time.Time) mutes {
	over := func(m mute) bool { return !m.Until.After(now) }
	if slices.ContainsFunc(all, over) {
		return slices.DeleteFunc(slices.Clone(all), over)
	}
	return all
}

// firstEnd returns when the next mute ends, or latest if that is sooner.
func (all mutes) firstEnd(latest time.Time) time.Time {
	for _, m := range all {
		if m.Until.Before(latest) {
			latest = m.Until
		}
	}
	return latest
}

// cover takes either end of a link for the whole of it. What is behind a switch
// has a link to it, or else is cut off with it and raises nothing of its own.
// Work on one host never excuses a fabric without its one subnet manager.
func (all mutes) cover(f *finding.Finding) bool {
	if f.Kind == finding.SubnetManager && f.Severity == finding.Critical {
		return false
	}
	if f.ListsPorts() { // Work on one of them does not excuse the rest.
		return !slices.ContainsFunc(f.Ends, func(end finding.End) bool { return !all.pick(end) })
	}
	if slices.ContainsFunc(f.Ends, all.pick) {
		return true
	}
	// A switch is bound to be cut off by work on all of its links. Work on the whole switches
	// beyond them is not taken for that, or it would hide the death of every leaf below muted spines.
	pickAsPort := func(end finding.End) bool { return all.pick(end) && !all.pick(end.Node()) }
	unplanned := func(link []finding.End) bool { return !slices.ContainsFunc(link, pickAsPort) }
	return len(f.Links) > 0 && !slices.ContainsFunc(f.Links, unplanned)
}

func (all mutes) pick(end finding.End) bool {
	return slices.ContainsFunc(all, func(m mute) bool { return m.targets.Match(end.Role, end.Name, end.GUID, end.Port, end.Label) })
}

// MuteRequest asks for a change of the mutes. With none, it only lists them.
type MuteRequest struct {
	// Targets is what to mute or, with End, the numbers or targets of the mutes to end.
	Targets []string      `json:"targets,omitempty"`
	End     bool          `json:"end,omitempty"`
	For     time.Duration `json:"for,omitempty"`
	Reason  string        `json:"reason,omitempty"`
}

// MuteReply lists the mutes that a request has made or ended, or else all of them.
type MuteReply struct {
	Mutes []finding.Mute `json:"mutes"`
}

// Mute carries out a request on all of a collector's fabrics. Only one may run at a time.
func Mute(watchers []*Watcher, request MuteRequest) (reply MuteReply, err error) {
	for _, w := range watchers {
		for _, m := range w.currentMutes() {
			if !slices.ContainsFunc(reply.Mutes, func(listed finding.Mute) bool { return listed.Number == m.Number }) {
				reply.Mutes = append(reply.Mutes, m.Mute)
			}
		}
	}
	slices.SortFunc(reply.Mutes, func(a, b finding.Mute) int { return a.Number - b.Number })
	switch {
	case len(request.Targets) == 0:
	case request.End:
		reply.Mutes, err = endMutes(watchers, reply.Mutes, request.Targets)
	default:
		reply.Mutes, err = addMute(watchers, reply.Mutes, request)
	}
	return reply, err
}

func addMute(watchers []*Watcher, existing []finding.Mute, request MuteRequest) ([]finding.Mute, error) {
	targets, err := config.ParseTargets(request.Targets)
	switch {
	case err != nil:
		return nil, err
	case request.For <= 0 || request.For > LongestMute:
		return nil, fmt.Errorf("a mute must end within %s", finding.Span(LongestMute))
	case strings.TrimSpace(request.Reason) == "" || len(request.Reason) > maxReason:
		return nil, fmt.Errorf("a mute needs a reason of up to %d bytes", maxReason)
	case len(existing) >= MaxMutes:
		return nil, fmt.Errorf("there are %d mutes already; end some", MaxMutes)
	}
	now := time.Now().Truncate(time.Millisecond)
	added := finding.Mute{Number: 1, Targets: request.Targets, Reason: safetext.Terminal(request.Reason), Since: now, Until: now.Add(request.For)}
	if len(existing) > 0 {
		added.Number = existing[len(existing)-1].Number + 1
	}
	words := newTally(targets)
	for _, w := range watchers {
		for end := range diagnose.Ends(w.source.Snapshot()) {
			words.picks(end)
		}
	}
	if err := UnknownError(words.unmatched()); err != nil {
		return nil, err
	}
	for _, w := range watchers {
		if err := w.setMutes(append(slices.Clip(w.currentMutes()), mute{added, targets})); err != nil {
			return nil, err
		}
	}
	return []finding.Mute{added}, nil
}

func endMutes(watchers []*Watcher, existing []finding.Mute, words []string) (ended []finding.Mute, _ error) {
	names := func(m finding.Mute, word string) bool {
		return word == strconv.Itoa(m.Number) || slices.ContainsFunc(m.Targets, func(target string) bool { return strings.EqualFold(target, word) })
	}
	for _, word := range words {
		if !slices.ContainsFunc(existing, func(m finding.Mute) bool { return names(m, word) }) {
			return nil, fmt.Errorf("no mute has the number or the target %.64q", word)
		}
	}
	ends := func(m finding.Mute) bool {
		return slices.ContainsFunc(words, func(word string) bool { return names(m, word) })
	}
	for _, w := range watchers {
		if err := w.setMutes(slices.DeleteFunc(slices.Clone(w.currentMutes()), func(m mute) bool { return ends(m.Mute) })); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(existing, func(m finding.Mute) bool { return !ends(m) }), nil
}

func (w *Watcher) currentMutes() mutes {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.mutes.after(time.Now())
}

// setMutes changes nothing unless the change would outlast a restart.
func (w *Watcher) setMutes(next mutes) error {
	history := w.recorder.opened()
	if history == nil {
		return errNoHistory
	}
	if err := history.SaveMutes(next.stored()); err != nil {
		return err
	}
	w.mu.Lock()
	w.mutes = next
	w.mu.Unlock()
	w.look()
	return nil
}
