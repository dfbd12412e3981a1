package local

import (
	"context"
	"slices"
	"sync"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/finding"
)

// secondLookAfter is short, since a job may be waiting for the check.
const secondLookAfter = time.Second

// lookAgain reads once more the links whose errors could not be dated, or were hidden
// by a full counter. What they count meanwhile is new, whatever came before. It reports
// whether the state may have changed.
func (c *checker) lookAgain(ctx context.Context, seen *inspection, links []*link) (changed bool) {
	for _, l := range those(links, (*link).up) {
		if ctx.Err() == nil {
			c.clearFull(ctx, l)
		}
	}
	links = those(links, func(l *link) bool { return l.undated })
	if len(links) == 0 {
		return false
	}
	c.pause(ctx, secondLookAfter)
	if ctx.Err() != nil {
		return true
	}
	var sightings []*sighting
	var asking sync.WaitGroup
	for _, l := range links {
		s := l.seen
		sightings, s.readings = append(sightings, s), [2]*reading{}
		asking.Go(func() { s.readCounters(ctx) })
	}
	asking.Wait()
	seen.readSysfsCounters(sightings)
	c.report.At = c.now()
	for _, l := range links {
		c.count(l)
	}
	return true
}

// clearFull empties the error counters that can count no further, where the config lets the agent do so.
func (c *checker) clearFull(ctx context.Context, l *link) {
	s, needed := l.seen, [...]config.ClearPolicy{near: config.ClearPorts, far: config.ClearAuto}
	for end, address := range s.addresses {
		r := s.readings[end]
		if r == nil || r.Sysfs || c.config.Clear < needed[end] {
			continue
		}
		if full := len(s.fullBlocks[end]); full > 0 {
			s.probe.ClearFullBlocks(address)
			s.readBlocks(ctx, side(end))
			l.undated = l.undated || len(s.fullBlocks[end]) < full
		}
		cleared := s.probe.Clear(address, s.full[end])
		for counter := range cleared.All() {
			r.Counts[counter.String()], l.undated = 0, true
		}
		s.full[end] &^= cleared
	}
}

// hasErrors reports whether a reading would pass a threshold, if all of its errors were new.
func (c *checker) hasErrors(r *reading) bool {
	return r != nil && slices.ContainsFunc(symptoms, func(symptom finding.Symptom) bool {
		var total uint64
		for _, name := range countersOf(symptom) {
			total += r.Counts[name]
		}
		return symptom != finding.Flaps && total > c.config.Thresholds[symptom].Count
	})
}

// fullNames lists the full counters of both ends.
func (s *sighting) fullNames() (names []string) {
	for counter := range (s.full[near] | s.full[far]).All() {
		names = append(names, counter.String())
	}
	return slices.Concat(names, s.fullBlocks[near], s.fullBlocks[far])
}
