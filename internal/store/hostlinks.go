package store

import (
	"maps"
	"os"
	"slices"
	"sync"

	"go.uber.org/zap"

	"pmdaib/mad"
)

// HostLinks is the links of local and configured ports, by instance name. It is
// safe for concurrent use.
type HostLinks struct {
	path string

	mu      sync.Mutex
	links   map[string]Link
	changed bool
}

// HostLinks reads the file of those links.
func (f Folder) HostLinks(log *zap.Logger) *HostLinks {
	h := &HostLinks{path: f.hostLinksPath(), links: map[string]Link{}}
	links, err := LoadLinks(h.path)
	if err != nil {
		log.Error("the history of the links is lost", zap.Error(err))
	}
	for _, link := range links {
		if link.Carried != nil && rebootedSince(link.Boot) {
			link.Carried.dropStale()
		}
		h.links[link.Instance] = link
	}
	return h
}

func (f Folder) hostLinksPath() string { return f.file("infiniband.links") }

// PeekHostLinks reads that file for a program other than the agent, which must
// leave even a damaged one where it is.
func (f Folder) PeekHostLinks() ([]Link, error) {
	file, err := os.Open(f.hostLinksPath())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return linksFile.read(file)
}

// Recall returns a port's link, unless its name has passed to other hardware.
func (h *HostLinks) Recall(name string, guid mad.GUID, number uint8) (Link, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	link, known := h.links[name]
	return link, known && link.GUID == uint64(guid) && link.Number == number
}

// All returns every link, in no order.
func (h *HostLinks) All() []Link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.links))
}

// Replace sets every link, each under its Instance.
func (h *HostLinks) Replace(links []Link) {
	byName := make(map[string]Link, len(links))
	for _, link := range links {
		byName[link.Instance] = link
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links, h.changed = byName, h.changed || !maps.Equal(h.links, byName)
}

// Remember records a port's link, if its state is known or its totals carry something. Its packets
// rise all the time, so they count as a change only for the last save.
func (h *HostLinks) Remember(name string, guid mad.GUID, link Link, last bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	link.Instance, link.GUID = name, uint64(guid)
	if link.Carried != nil && link.Seat.Device != "" {
		link.Boot = ThisBoot()
	}
	old := h.links[name]
	if !last {
		old.Witness.Packets = link.Witness.Packets
	}
	switch {
	case link.State != 0 && link != old:
		h.links[name], h.changed = link, true
	case link.State == 0 && link.Carried != nil && link.Carried != old.Carried:
		h.links[name], h.changed = Link{Instance: name, GUID: link.GUID, Number: link.Number, Seat: link.Seat, Carried: link.Carried, Boot: link.Boot}, true
	case link.State == 0 && link.Carried == nil && old.Carried != nil: // That record has served.
		delete(h.links, name)
		h.changed = true
	}
}

// SetCarried changes what a port carries, if [HostLinks.Recall] knows it.
func (h *HostLinks) SetCarried(name string, guid mad.GUID, number uint8, carried *Carried) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if link, known := h.links[name]; known && link.GUID == uint64(guid) && link.Number == number {
		link.Carried = carried
		h.links[name], h.changed = link, true
	}
}

// Save writes the file if some link has changed. One goroutine at a time may call it.
func (h *HostLinks) Save() error {
	h.mu.Lock()
	links, changed := slices.Collect(maps.Values(h.links)), h.changed
	h.changed = false
	h.mu.Unlock()
	if !changed {
		return nil
	}
	err := SaveLinks(h.path, each(links))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changed = h.changed || err != nil
	return err
}
