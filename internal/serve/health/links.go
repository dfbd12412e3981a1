package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/snapshot"
)

const (
	// maxLinks is more than the longest route has.
	maxLinks = 256
	// mostPerLink bounds the findings of one link in an answer.
	mostPerLink = 20
	// staleSweeps is the age, in intervals, at which a sweep no longer tells a link's load.
	staleSweeps = 3
)

var linksQuery = fe.Question[[]Link, []LinkState]{Attribute: fe.FirstVendorAttribute + 0x12, Subject: "loads of links"}

// Link is a sender and its receiver. The receiver is zero if there is none.
type Link [2]fabric.Place

// LinkState is what a collector knows of a link, in the direction that was asked about.
type LinkState struct {
	// Known says that it reads either end.
	Known bool `json:"known"`
	// These are shares from 0 to 1, over the newest sweep.
	Load  *float64 `json:"load"`
	Stall *float64 `json:"stall"`
	// Findings holds those that are open, on the link or on all of either node.
	Findings []*finding.Finding `json:"findings"`
}

// OfferLinks has a server answer `pmdaib trace`.
func OfferLinks(server *fe.Server, watcherOf func(*fe.Fabric) *Watcher) {
	linksQuery.Offer(server, func(_ context.Context, asked *fe.Fabric, links []Link) (*[]LinkState, error) {
		switch w := watcherOf(asked); {
		case w == nil:
			return nil, fe.ErrReloading
		case len(links) > maxLinks:
			return nil, fmt.Errorf("%w: the limit is %d links", analysis.ErrInvalid, maxLinks)
		default:
			return new(w.Links(links)), nil
		}
	})
}

// AskAboutLinks returns a state for each link.
func AskAboutLinks(ctx context.Context, client *fe.Client, links []Link) ([]LinkState, error) {
	states, err := linksQuery.Ask(ctx, client, links)
	if err != nil {
		return nil, err
	}
	if len(*states) != len(links) || slices.ContainsFunc(*states, func(s LinkState) bool { return slices.Contains(s.Findings, nil) }) {
		return nil, fe.ErrMalformed
	}
	return *states, nil
}

// Links returns a state for each link.
func (w *Watcher) Links(links []Link) []LinkState {
	f, board, states := w.Snapshot(), w.Board(), make([]LinkState, len(links))
	activities := activitiesAt(f, links)
	for i, link := range links {
		sender, knowsSender := activities[link[0]]
		receiver, knowsReceiver := activities[link[1]]
		state := &states[i]
		state.Known = board.Watching && (knowsSender || knowsReceiver)
		switch {
		case sender.HasTraffic:
			state.Load = &sender.Sending
		case receiver.HasTraffic:
			state.Load = &receiver.Receiving
		}
		if sender.HasStall {
			state.Stall = &sender.Stall
		}
		for _, open := range board.Open {
			if len(state.Findings) < mostPerLink && link.suffers(open) {
				state.Findings = append(state.Findings, open)
			}
		}
	}
	return states
}

// activitiesAt has an entry for each end that the collector reads.
func activitiesAt(f *snapshot.Fabric, links []Link) map[fabric.Place]analysis.Activity {
	activities, wanted, last := map[fabric.Place]analysis.Activity{}, map[fabric.Place]bool{}, f.LastSweep()
	if last == nil {
		return nil
	}
	for _, link := range links {
		wanted[link[0]], wanted[link[1]] = true, true
	}
	fresh := f.Reachable && len(f.Sweeps) > 1 && time.Since(last.Start) < staleSweeps*max(f.Config.Sweep, 2*last.Duration, time.Second)
	for _, slot := range last.Ports.Listed {
		if place := last.Ports.At(slot).Place(); wanted[place] {
			activities[place] = analysis.Activity{}
			if fresh {
				activities[place] = analysis.ActivityOf(f.Sweeps[len(f.Sweeps)-2], last, slot)
			}
		}
	}
	return activities
}

// suffers takes congestion to be in one direction. Its ends come in pairs, the sender first.
func (l Link) suffers(f *finding.Finding) bool {
	for i, end := range f.AllEnds() {
		switch place := end.Place(); {
		case end.Port == 0 && (end.GUID == l[0].Node || end.GUID == l[1].Node):
			return true
		case f.Kind == finding.Congestion:
			if place == l[i%2] {
				return true
			}
		case place == l[0] || place == l[1]:
			return true
		}
	}
	return false
}
