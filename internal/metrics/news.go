package metrics

import (
	"maps"
	"slices"

	"pmdaib/internal/finding"
)

// These keep an alert within the 8 kB at which rsyslog cuts a message, since
// pmie puts the name, value and host of all a rule's instances in one.
const (
	newsPerFetch      = 30
	nameBytesPerFetch = 5000
)

type findingKey struct{ fabric, id string }

// telling is how a finding stood when a client was told of it.
type telling struct {
	becameNews int64
	severity   finding.Severity
}

// told is what one client has been told.
type told map[findingKey]telling

func newsMetric(item uint32, k kind) metric {
	m := findingMetric("news", item, k, "The severity if this client has yet to be told of the finding, and else 0\n"+
		"Each context of each client is told once, and again if the finding grows worse, outlasts a mute or gains a port in its list. A muted finding reads 0. "+
		"One fetch tells of at most 30, the worst first, and the next fetches tell of the rest. This lets a pmie rule do without a hold-off.",
		func(f *fetch, l listedFinding) value { return number(f.news[l.instance]) })
	m.arm = func(f *fetch) {
		// A request that names the metric twice gets the same both times.
		if f.news == nil {
			f.news = f.tellOf(findingInDom, f.findings())
		}
	}
	return m
}

// tellOf returns the client's news among one domain's findings. A host without a fabric remembers no client.
func (f *fetch) tellOf(domain inDomSerial, listed []listedFinding) map[int32]finding.Severity {
	if len(f.fabrics()) == 0 {
		return nil
	}
	told := f.memory().told
	news := told.tell(listed, f.selection(domain).Has)
	told.forgetEnded(f.findings(), f.findingList.boards)
	return news
}

// tell returns the severities to tell the client of, by instance.
func (t told) tell(listed []listedFinding, wanted func(instance int32) bool) map[int32]finding.Severity {
	news, nameBytes := map[int32]finding.Severity{}, 0
	for _, l := range listed {
		key, now := findingKey{l.fabric, l.ID}, telling{l.BecameNews().UnixMilli(), l.Severity}
		before := t[key]
		switch {
		case l.Muted:
			delete(t, key)
		case now.becameNews == before.becameNews && now.severity <= before.severity:
		case len(news) < newsPerFetch && nameBytes < nameBytesPerFetch && wanted(l.instance):
			news[l.instance], t[key] = l.Severity, now
			nameBytes += len(l.name())
		}
	}
	return news
}

// forgetEnded keeps a finding that is open but no longer listed, which is no news when it is listed again.
// It also keeps a brief one, which is no news to a client that saw it open.
func (t told) forgetEnded(listed []listedFinding, boards []namedBoard) {
	open := make(map[findingKey]bool, len(t))
	keep := func(key findingKey) {
		if _, known := t[key]; known {
			open[key] = true
		}
	}
	for _, l := range listed {
		keep(findingKey{l.fabric, l.ID})
	}
	for _, board := range boards {
		for _, f := range slices.Concat(board.Open, board.Brief) {
			keep(findingKey{board.fabric, f.ID})
		}
	}
	maps.DeleteFunc(t, func(key findingKey, _ telling) bool { return !open[key] })
}
