package local

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/device/host"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/plural"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

const (
	cableAdvice  = "Reseat the cable at both ends, and replace it if the fault returns."
	switchAdvice = "Restarts of the switch look the same from this end, so see first how long it has been up. "
	forgetAdvice = " If that is as it should be, run `pmdaib health --local --forget`."
)

func those(links []*link, are func(*link) bool) []*link {
	return slices.DeleteFunc(slices.Clone(links), func(l *link) bool { return !are(l) })
}

func (c *checker) judge(links []*link) {
	up, unknown := those(links, (*link).up), those(links, (*link).unknown)
	c.report.Scope = plural.Of(len(up), "link")
	c.judgeLosses(those(links, (*link).down), len(up)+len(unknown))
	fastEnough := len(those(up, func(l *link) bool { return l.Link.Gbps() >= c.Gbps }))
	for _, l := range up {
		switch {
		case l.seen.planes.Uneven():
			c.reportUnevenPlanes(l)
		// Once enough ports have the rate, a slower one is taken to serve another network.
		case c.Gbps > 0 && (l.Link.Gbps() >= c.Gbps || c.Ports == 0 || fastEnough < int(c.Ports)):
			c.judgeByRate(l)
		default:
			c.judgeByBest(l)
		}
		c.judgeBursts(l, finding.LinkErrors, finding.Warning, "has errors")
		c.judgeFlaps(l)
		c.noteGaps(l)
	}
	for _, l := range unknown {
		c.note("%v is not judged, since the kernel does not give its state.", l)
	}
	switch {
	case len(up) > 0 || len(c.report.Findings) > 0:
	case len(unknown) > 0:
		c.blind("the kernel does not give the state of any link", "See dmesg for errors from the driver or the firmware.")
	default:
		c.blind("there is no InfiniBand port to check", "Run `pmdaib check`. With --ports, a missing port is a fault.")
	}
}

// judgeLosses takes the ports that are down, and the number of the others.
func (c *checker) judgeLosses(down []*link, others int) {
	wanted := int(c.Ports)
	if wanted > 0 && others >= wanted {
		return
	}
	failed := those(down, func(l *link) bool { return !l.LastUp.IsZero() })
	for _, l := range failed {
		c.reportFailure(l)
	}
	spare := those(down, func(l *link) bool { return l.LastUp.IsZero() && l.seen != nil })
	switch accounted := others + len(failed); {
	case accounted < wanted:
		c.reportShortage(fmt.Sprintf("Only %d of %s up.", others, plural.Of(wanted, "expected link")), spare)
	case accounted == 0 && len(spare) > 0:
		c.reportShortage("No InfiniBand link is up.", spare)
	}
}

func (c *checker) reportFailure(l *link) {
	forget := forgetAdvice
	if c.Ports > 0 {
		forget = ""
	}
	if l.seen == nil {
		f := c.add(l, finding.LinkDown, finding.Critical, l.Changed, "has gone with its adapter")
		if l.Seat.Bus != "" {
			f.Evidence = []finding.Figure{{Name: "bus", Text: "It was at " + safetext.Terminal(l.Seat.Bus) + ", and its name may have passed to another adapter."}}
		}
		f.Advice = "See dmesg and lspci for the adapter, and load its driver or reseat it." + forget
		return
	}
	f := c.add(l, finding.LinkDown, finding.Critical, l.Changed, "is down")
	f.Evidence = []finding.Figure{l.physicalState()}
	f.Advice = "Check the cable, and that the switch port is powered and enabled." + forget
}

func (l *link) physicalState() finding.Figure {
	return finding.Figure{Name: "physical_state", Value: float64(l.seen.physical), Text: fmt.Sprintf("The physical state of %v is %v.", l, l.seen.physical)}
}

// reportShortage is for links that are missing where nothing says which port should have them.
func (c *checker) reportShortage(text string, spare []*link) {
	f := c.addUnplaced(finding.LinkDown, text, "Check the cables and the switch, and that `pmdaib check` lists every adapter.")
	var places []fabric.Place
	for _, l := range spare {
		places, f.Ends, f.Evidence = append(places, l.Own.Place()), append(f.Ends, l.Own), append(f.Evidence, l.physicalState())
	}
	if len(places) > 0 {
		f.ID = finding.IDOf(finding.LinkDown, places...)
	}
}

func (c *checker) judgeByRate(l *link) {
	if l.Link.Known() && l.Link.Gbps() < c.Gbps {
		c.reportDegraded(l, fmt.Sprintf("%g Gb/s", c.Gbps), c.Gbps, "--rate asks for", cableAdvice)
	}
}

func (c *checker) judgeByBest(l *link) {
	switch {
	case !l.Link.Known():
	case l.seen.best.Known():
		if l.Link.Below(l.Best) {
			c.reportDegraded(l, l.Best.String(), l.Best.Gbps(), "both ends have enabled", cableAdvice+" If the cable is made for less, give --rate.")
		}
	// This compares rates, since without the far end FDR10 may read as QDR.
	case l.Link.Gbps() < l.Best.Gbps():
		c.reportDegraded(l, l.Best.String(), l.Best.Gbps(), "an earlier check found it capable of", cableAdvice+forgetAdvice)
	}
}

func (c *checker) reportDegraded(l *link, wanted string, gbps float64, source, advice string) {
	f := c.add(l, finding.LinkDegraded, finding.Warning, l.Changed, fmt.Sprintf("runs at %v, not %s", l.Link, wanted))
	f.Advice = advice
	f.Evidence = []finding.Figure{{Name: "gbps", Value: l.Link.Gbps(), Text: fmt.Sprintf("It runs at %g Gb/s, and %s %g.", l.Link.Gbps(), source, gbps)}}
}

func (c *checker) reportUnevenPlanes(l *link) {
	f := c.add(l, finding.LinkDegraded, finding.Warning, l.Changed, "has a plane that is slow or down")
	f.Advice = cableAdvice
	f.Evidence = []finding.Figure{{Name: "plane_gbps", Value: slices.Min(l.seen.planes), Text: "Its planes run at " + l.seen.planes.String() + "."}}
}

// judgeFlaps blames the cable only for losses that the far end bears out.
func (c *checker) judgeFlaps(l *link) {
	f := c.judgeBursts(l, finding.LinkFlapping, finding.Critical, "keeps going down")
	switch {
	case l.Run.Unwitnessed == 0:
	case f != nil:
		f.Advice = switchAdvice + f.Advice
	default:
		c.note("%v has gone down %s in %s, by a fault of the cable or a restart of the switch: this end alone cannot tell. The limit is then %s.",
			l, plural.Of(int(l.Run.Losses.Count), "time"), finding.Span(l.Run.Losses.Span()), finding.RunLimit(c.config.Thresholds[finding.Flaps]))
	}
}

// judgeBursts makes one finding of a kind for the cable, whichever ends show it. It returns nil if neither does.
func (c *checker) judgeBursts(l *link, kind finding.Kind, severity finding.Severity, predicate string) (f *finding.Finding) {
	hold := c.config.Hold
	report := func(end side, name, noun, limit string) {
		b, held := l.Holds[end][name]
		if !held || !c.isHeld(l, name, b) {
			return
		}
		if f == nil {
			f = c.add(l, kind, severity, b.Since, predicate)
		}
		if name == finding.RunName {
			hold = max(hold, finding.SteadySpell)
		}
		f.Advice = fmt.Sprintf("%s This stays for %s after its last sign, or until `pmdaib health --local --forget`.", cableAdvice, finding.Span(hold))
		f.Since = slices.MinFunc([]time.Time{f.Since, b.Since}, time.Time.Compare)
		f.Seen = slices.MaxFunc([]time.Time{f.Seen, b.Latest.To}, time.Time.Compare)
		at := [...]finding.End{near: l.Own, far: l.Peer}[end]
		f.Evidence = append(f.Evidence, finding.Figure{
			Name: name, Value: float64(b.Latest.Count),
			Text: fmt.Sprintf("%v counted %d %s in %s; the limit is %s.", at, b.Latest.Count, noun, finding.Span(b.Latest.Span()), limit),
		})
	}
	for _, end := range []side{near, far} {
		for _, symptom := range symptoms {
			row, limit := finding.Symptoms[symptom], c.config.Thresholds[symptom]
			if row.Kind != kind {
				continue
			}
			report(end, row.Name, row.Noun, limit.String())
			if symptom == finding.Flaps {
				report(end, finding.RunName, row.Noun, finding.RunLimit(limit))
			}
		}
	}
	return f
}

// noteGaps says what could not be told of a link that is up.
func (c *checker) noteGaps(l *link) {
	switch s := l.seen; {
	case s.state != mad.StateActive:
		c.note("%v has a link that no subnet manager has activated, which is not this host's fault.", l)
	case errors.Is(s.obstacle, host.ErrCaptured) || errors.Is(s.obstacle, host.ErrNotInfiniBand):
		c.note("Ports that take no MADs are judged from sysfs alone, without the far end.")
	case s.obstacle != nil:
		c.note("The far end of %v is not judged: %v.", l, s.obstacle)
	}
	if full := l.seen.fullNames(); len(full) > 0 {
		c.note("The link of %v has full counters, which hide new errors until they are cleared: %s.", l, strings.Join(full, ", "))
	}
}

// add reports a finding about a link. Its text ends with the far end, which a drain reason can best spare.
func (c *checker) add(l *link, kind finding.Kind, severity finding.Severity, since time.Time, predicate string) *finding.Finding {
	f := &finding.Finding{Kind: kind, Severity: severity, Since: since, Ends: []finding.End{l.Own}, Evidence: []finding.Figure{}}
	places, text := []fabric.Place{l.Own.Place()}, fmt.Sprintf("%v %s.", l, predicate)
	if l.Peer.GUID != 0 {
		places, f.Ends = append(places, l.Peer.Place()), append(f.Ends, l.Peer)
		text = fmt.Sprintf("%v %s, on the cable to %v.", l, predicate, l.Peer)
	}
	f.ID, f.Text = finding.IDOf(kind, places...), safetext.Terminal(text)
	c.report.Findings = append(c.report.Findings, f)
	return f
}

func (c *checker) addUnplaced(kind finding.Kind, text, advice string) *finding.Finding {
	f := &finding.Finding{
		ID: finding.IDOf(kind, fabric.Place{}), Kind: kind, Severity: finding.Critical, Since: c.report.At,
		Ends: []finding.End{}, Evidence: []finding.Figure{}, Text: safetext.Terminal(text), Advice: advice,
	}
	c.report.Findings = append(c.report.Findings, f)
	return f
}

// blind makes the verdict Unknown.
func (c *checker) blind(cause, advice string) {
	c.addUnplaced(finding.Blind, "Could not tell: "+cause+".", advice)
}
