package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"sync"
	"time"
	"weak"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
)

// A live page gets its snapshot in parts, and each only when it has changed.
const (
	cablingPart = iota
	sweepPart
	statusPart
	numParts
)

var partNames = [numParts]string{"cabling", "sweep", "status"}

// part is some of a [Snapshot]'s fields in JSON. Its version follows from its content.
type part struct {
	version string
	fields  []byte
}

// status is the part that is there even while there is no map.
type status struct {
	About
	Health *Health `json:"health"`
	Jobs   *Jobs   `json:"jobs"`
	// Fabrics names all of the collector's.
	Fabrics []string `json:"fabrics"`
	// Waiting says why there is no map.
	Waiting string `json:"waiting,omitempty"`
}

// drawnFrom is all that the map depends on. It keeps no snapshot alive.
type drawnFrom struct {
	sweep              weak.Pointer[snapshot.Sweep]
	ports              weak.Pointer[snapshot.Ports]
	topology, baseline weak.Pointer[fabric.Topology]
	config             weak.Pointer[config.Config]
}

func basisOf(f *snapshot.Fabric) drawnFrom {
	return drawnFrom{weak.Make(f.LastSweep()), weak.Make(f.Ports), weak.Make(f.Discovery.Topology), weak.Make(f.Baseline), weak.Make(f.Config)}
}

// frame is the newest data of one fabric, which all of its viewers share. It is
// renewed by a viewer's request, and so costs nothing while there is none.
type frame struct {
	source Source
	// fabrics names all of the collector's.
	fabrics []string

	mu sync.Mutex
	// The parts were up to date at checked, and are not looked at again before due.
	checked, due time.Time
	basis        drawnFrom
	waiting      string
	parts        [numParts]part
	// updates holds what has been sent, by the parts in it.
	updates map[[numParts]bool]*body
}

// update returns the parts whose versions a viewer does not have, and the time at which they were right.
func (f *frame) update(have []string) (*body, time.Time, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if start := time.Now(); !start.Before(f.due) {
		if err := f.renew(); err != nil {
			return nil, start, err
		}
		f.checked, f.due = start, time.Now().Add(max(shortestFrame, restPerWork*time.Since(start)))
	}
	var lacks [numParts]bool
	for i, part := range f.parts {
		lacks[i] = !slices.Contains(have, part.version)
	}
	if f.updates[lacks] == nil {
		f.updates[lacks] = newBody("application/json", f.join(lacks))
	}
	return f.updates[lacks], f.checked, nil
}

// join makes one JSON object of some parts. Package json would parse and copy their megabytes again.
func (f *frame) join(wanted [numParts]bool) []byte {
	pieces, comma := [][]byte{[]byte("{")}, ""
	for i, part := range f.parts {
		if wanted[i] {
			pieces = append(pieces, fmt.Appendf(nil, `%s%q:{"version":%q,"fields":`, comma, partNames[i], part.version), part.fields, []byte("}"))
			comma = ","
		}
	}
	return slices.Concat(append(pieces, []byte("}"))...)
}

func (f *frame) renew() error {
	newest := f.source.Admin.Snapshot()
	if basis := basisOf(newest); basis != f.basis {
		if err := f.draw(newest); err != nil {
			return err
		}
		f.basis = basis
	}
	return f.set(statusPart, status{f.source.About.of(newest), f.source.health(), f.source.jobs(), f.fabrics, f.waiting})
}

func (f *frame) draw(newest *snapshot.Fabric) error {
	c, err := newCapture(f.source.Admin, newest, f.source.About)
	if errors.Is(err, analysis.ErrNotReady) {
		f.waiting = err.Error()
		return errors.Join(f.set(cablingPart, nil), f.set(sweepPart, nil))
	}
	if err != nil {
		return err
	}
	type cabling struct {
		Layout
		Ports Wiring `json:"ports"`
	}
	type sweep struct {
		Sweep
		Ports Readings `json:"ports"`
	}
	f.waiting = ""
	return errors.Join(f.set(cablingPart, cabling{c.Layout, c.Ports.Wiring}), f.set(sweepPart, sweep{c.Sweep, c.Ports.Readings}))
}

func (f *frame) set(index int, fields any) error {
	text, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	if version := versionOf(text); version != f.parts[index].version {
		f.parts[index], f.updates = part{version, text}, map[[numParts]bool]*body{}
	}
	return nil
}

func versionOf(content []byte) string {
	hash := fnv.New64a()
	hash.Write(content)
	return strconv.FormatUint(hash.Sum64(), 36)
}
