package finding

import (
	"slices"
	"time"

	"pmdaib/mad"
)

// EasedBefore reports whether the finding is of congestion that was over by some
// time. It stays open for a while, but unlike a bad cable it harms no later job.
func (f *Finding) EasedBefore(at time.Time) bool {
	return f.Kind == Congestion && !f.Seen.IsZero() && f.Seen.Before(at)
}

// maxSpells is how many are kept of one host. Its oldest are joined to make room.
const maxSpells = 4

// HeldUp is a host that a congestion has held up, and when. One congestion can
// outlast many jobs, each of which needs to know whether it suffered.
type HeldUp struct {
	End
	// Spells is in order of time.
	Spells []Spell `json:"spells"`
}

// Spell is from the first sweep that showed a host waiting to the last.
type Spell struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// NoteHeldUp returns the hosts that wait in some spell, and then as many of those
// that did earlier as make most in all. A pause up to some length ends no spell.
func NoteHeldUp(earlier []HeldUp, waiting []End, now Spell, pause time.Duration, most int) []HeldUp {
	spellsOf := make(map[mad.GUID][]Spell, len(earlier))
	for _, host := range earlier {
		spellsOf[host.GUID] = host.Spells
	}
	all := make([]HeldUp, 0, max(len(earlier), len(waiting)))
	for _, host := range waiting {
		all = append(all, HeldUp{host, withSpell(spellsOf[host.GUID], now, pause)})
		delete(spellsOf, host.GUID)
	}
	for _, host := range earlier {
		if len(all) < most && spellsOf[host.GUID] != nil {
			all = append(all, host)
		}
	}
	return all
}

// withSpell leaves the old spells as they are, since they have been published.
func withSpell(old []Spell, next Spell, pause time.Duration) []Spell {
	if last := len(old) - 1; last >= 0 && next.Since.Sub(old[last].Until) <= pause {
		old, next.Since = old[:last], old[last].Since
	}
	spells := append(slices.Clip(old), next)
	if len(spells) > maxSpells {
		spells[1].Since = spells[0].Since
		return spells[1:]
	}
	return spells
}

// AllHeldUp adds to the hosts that have been held up those for which there is no room.
func (f *Finding) AllHeldUp() []HeldUp { return append(slices.Clip(f.HeldUp), f.MoreHeldUp...) }

// heldUpDuring takes a period after the last sign of the congestion for the time of that sign.
func (f *Finding) heldUpDuring(since, until time.Time) (hosts []End) {
	if f.EasedBefore(since) {
		since = f.Seen
	}
	for _, host := range f.AllHeldUp() {
		if slices.ContainsFunc(host.Spells, func(s Spell) bool { return !s.Since.After(until) && !s.Until.Before(since) }) {
			hosts = append(hosts, host.End)
		}
	}
	return hosts
}
