// Package trace is `pmdaib trace`: it follows a route, adds what collectors know of its links, and prints it.
package trace

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"pmdaib/internal/cli/collector"
	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/health"
	"pmdaib/mad"
)

// Route is a trace as it is printed.
type Route struct {
	From finding.End `json:"from"`
	LID  mad.LID     `json:"lid"`
	// End is where the route ends, whether it arrives or not, and Text says so in a sentence.
	Outcome fabric.Outcome `json:"outcome"`
	End     finding.End    `json:"end"`
	Text    string         `json:"text"`
	// Adaptive says that this is one path of several.
	Adaptive bool  `json:"adaptive"`
	Hops     []Hop `json:"hops"`
	// Findings holds those at the end of a route that does not arrive.
	Findings []*finding.Finding `json:"findings"`
	Notes    []string           `json:"notes,omitempty"`
}

// Hop is one link, in the direction of the route.
type Hop struct {
	// Ends holds the sender and the receiver.
	Ends [2]finding.End `json:"ends"`
	// Rate is such as 4xHDR. It and Gbps are left out if they are not known.
	Rate string  `json:"rate,omitempty"`
	Gbps float64 `json:"gbps,omitempty"`
	// The rest is from a collector. Each is nil if there is none that knows.
	Load     *float64           `json:"load_percent"`
	Stall    *float64           `json:"stall_percent"`
	Findings []*finding.Finding `json:"findings"`
}

// Follow traces the route between two nodes, each given by LID, GUID or name.
func Follow(ctx context.Context, conn *attach.Conn, nameMap config.NameMap, from, to string) (*Route, error) {
	directory, route := &lookup.Directory{Client: conn.Client, NameMap: nameMap}, &Route{Hops: []Hop{}}
	names, err := directory.Names()
	if err != nil {
		return nil, err
	}
	var lids [2]mad.LID
	for i, word := range []string{from, to} {
		var note string
		lids[i], note, err = resolve(ctx, directory, word)
		if err != nil {
			return nil, err
		}
		route.note(note)
	}
	trace, err := fabric.TraceRoute(ctx, conn.Client, directory.Topology, fabric.Options{LocalPort: conn.GUID}, lids[0], lids[1])
	if err != nil {
		return nil, err
	}
	route.describe(trace, names)
	return route, nil
}

func (r *Route) note(text string) {
	if text != "" && !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func (r *Route) describe(trace *fabric.Trace, names fabric.Names) {
	r.From, r.LID, r.Outcome, r.End = finding.EndOf(trace.From, names), trace.LID, trace.Outcome, finding.EndOf(trace.End, names)
	for _, sender := range trace.Hops {
		hop := Hop{Ends: [2]finding.End{finding.EndOf(sender, names), finding.EndOf(sender.Peer, names)}}
		if sender.Link.Known() {
			hop.Rate, hop.Gbps = sender.Link.String(), sender.Link.Gbps()
		}
		r.Hops = append(r.Hops, hop)
	}
	switch trace.Outcome {
	case fabric.Arrives:
		r.Text = fmt.Sprintf("The route from %v arrives at %v, LID %d.", r.From, r.End, r.LID)
	case fabric.DeadEnd:
		r.Text = fmt.Sprintf("The route from %v is a dead end: %v %s.", r.From, r.End, trace.Why)
	case fabric.Loop:
		r.Text = fmt.Sprintf("The route from %v is a loop: %v %s.", r.From, r.End, trace.Why)
	case fabric.Untraced:
		r.Text = fmt.Sprintf("The route from %v cannot be followed further: %v %s.", r.From, r.End, trace.Why)
	}
	var adaptive []string
	for _, node := range trace.Adaptive {
		adaptive = append(adaptive, finding.EndOf(&node.Ports[0], names).String())
	}
	if len(adaptive) > 0 {
		r.Adaptive = true
		r.note(fmt.Sprintf("This is one path of several, since adaptive routing is on at %s.", strings.Join(adaptive, ", ")))
	}
}

// AskCollectors adds what they know of the links. One that fails costs only a note.
func (r *Route) AskCollectors(ctx context.Context, targets []collector.Target) {
	var links []health.Link
	for _, hop := range r.Hops {
		links = append(links, health.Link{hop.Ends[0].Place(), hop.Ends[1].Place()})
	}
	links = append(links, health.Link{r.End.Place()})
	failed := false
	for _, target := range targets {
		err := target.EachFabric(ctx, func(client *fe.Client) error {
			states, err := health.AskAboutLinks(ctx, client, links)
			r.take(states)
			return err
		})
		if err != nil {
			failed = true
			r.note(fmt.Sprintf("Loads, stalls and findings need a collector: %v.", err))
		}
	}
	if !failed && slices.ContainsFunc(r.Hops, func(hop Hop) bool { return hop.Findings == nil }) {
		r.note("The collector does not watch all of these links. If there are others, name them all with -h.")
	}
}

// take has the state of the route's end after those of its hops.
func (r *Route) take(states []health.LinkState) {
	for i, state := range states {
		if i == len(r.Hops) {
			if r.Outcome != fabric.Arrives {
				r.Findings = addFindings(r.Findings, state)
			}
			continue
		}
		hop := &r.Hops[i]
		hop.Load, hop.Stall = cmp.Or(hop.Load, percent(state.Load)), cmp.Or(hop.Stall, percent(state.Stall))
		hop.Findings = addFindings(hop.Findings, state)
	}
}

func percent(share *float64) *float64 {
	if share == nil {
		return nil
	}
	return new(math.Round(1000**share) / 10)
}

// addFindings tells "none" from "not known" by an empty list.
func addFindings(findings []*finding.Finding, state health.LinkState) []*finding.Finding {
	if findings == nil && state.Known {
		findings = []*finding.Finding{}
	}
	for _, f := range state.Findings {
		if !slices.ContainsFunc(findings, func(other *finding.Finding) bool { return other.ID == f.ID }) {
			findings = append(findings, f)
		}
	}
	return findings
}
