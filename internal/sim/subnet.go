package sim

import (
	"time"

	"pmdaib/mad"
)

// lidCount is the size of the unicast LID space.
const lidCount = 0xC000

// subnet is the work of the subnet manager, which here takes no time: LIDs,
// and which of them reach each other.
type subnet struct {
	manager *Port // nil while there is none
	// others holds the SMState of each further subnet manager. They do no work.
	others map[*Port]uint64
	// managerLID is where the ports were last told that the manager is.
	managerLID mad.LID
	started    time.Duration
	owners     []*Port // by LID
	nextLID    int
	recabled   bool // the islands are out of date
}

// claim gives a port the LIDs from base on, if they are free.
func (s *subnet) claim(port *Port, base mad.LID) {
	end := int(base) + 1<<port.lmc
	if !base.Assigned() || end > lidCount {
		return
	}
	for _, owner := range s.owners[base:end] {
		if owner != nil {
			return
		}
	}
	s.place(port, base)
}

func (s *subnet) place(port *Port, base mad.LID) {
	port.lid = base
	if base == 0 {
		return
	}
	for i := range 1 << port.lmc {
		s.owners[int(base)+i] = port
	}
}

// assign gives a port LIDs if it has none, and if there are any left.
func (s *subnet) assign(port *Port) {
	for ; port.lid == 0 && s.nextLID < lidCount; s.nextLID++ {
		if s.nextLID%(1<<port.lmc) == 0 {
			s.claim(port, mad.LID(s.nextLID))
		}
	}
}

func (s *subnet) owner(lid mad.LID) *Port {
	if !lid.Assigned() {
		return nil
	}
	return s.owners[lid]
}

// reaches reports whether active links lead from one addressed port to another.
func (f *Fabric) reaches(from, to *Port) bool {
	if f.subnet.recabled {
		f.findIslands()
	}
	return from.island == to.island && !to.Node.off
}

func (f *Fabric) findIslands() {
	f.subnet.recabled = false
	for _, node := range f.nodes {
		for port := range node.addressed() {
			port.island = 0
		}
	}
	var island int32
	var pending []*Port
	for _, node := range f.nodes {
		for start := range node.addressed() {
			if start.island == 0 {
				island++
				pending = flood(start, island, pending)
			}
		}
	}
}

// flood marks every port that start reaches. It returns its scratch space.
func flood(start *Port, island int32, pending []*Port) []*Port {
	start.island = island
	for pending = append(pending, start); len(pending) > 0; {
		port := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		exits := port.represented()
		for i := range exits {
			if exits[i].active {
				if far := exits[i].peer.addressee(); far.island == 0 {
					far.island, pending = island, append(pending, far)
				}
			}
		}
	}
	return pending
}

// StartSM starts a subnet manager at a port, in place of any other. It keeps
// the LIDs that there are, and activates every link.
func (f *Fabric) StartSM(at *Port) {
	defer f.lock().Unlock()
	f.startSM(at)
}

func (f *Fabric) startSM(at *Port) {
	s := &f.subnet
	s.manager, s.started = at.addressee(), f.now()
	s.assign(s.manager)
	s.managerLID = s.manager.lid
	f.retrainAll()
}

func (f *Fabric) retrainAll() {
	now := f.now()
	for _, node := range f.nodes {
		for port := range node.linked() {
			port.retrain(now)
		}
	}
}

// SetOtherSM has a port claim to run a further subnet manager, in the state
// mad.SMStandby or mad.SMMaster. 0 ends it.
func (f *Fabric) SetOtherSM(at *Port, state uint64) {
	defer f.lock().Unlock()
	if f.subnet.others == nil {
		f.subnet.others = map[*Port]uint64{}
	}
	f.subnet.others[at.addressee()] = state
}

// StopSM ends the subnet manager. LIDs and active links stay, but the SA is
// silent and a link that comes up gets no further than Initializing.
func (f *Fabric) StopSM() {
	defer f.lock().Unlock()
	f.subnet.manager = nil
}

// Unconfigure leaves the fabric as if no subnet manager had ever run: there are
// no LIDs, and every link is Initializing.
func (f *Fabric) Unconfigure() {
	defer f.lock().Unlock()
	for _, port := range f.subnet.owners {
		if port != nil {
			port.lid = 0
		}
	}
	f.subnet = subnet{owners: make([]*Port, lidCount), recabled: true}
	f.retrainAll()
}

// NewSM starts a subnet manager at a port that gives each port the LID of
// another, so that a remembered LID leads to the wrong node.
func (f *Fabric) NewSM(at *Port) {
	defer f.lock().Unlock()
	previous := map[uint8]*Port{} // by LMC, since only ranges of one size can trade places
	for _, node := range f.nodes {
		for port := range node.addressed() {
			if port.lid == 0 {
				continue
			}
			if other := previous[port.lmc]; other != nil {
				f.subnet.swap(port, other)
			}
			previous[port.lmc] = port
		}
	}
	f.startSM(at)
}

// SwapLIDs makes two ports trade LIDs, with no other sign of it. It reports
// false, and does nothing, if their LMCs differ.
func (f *Fabric) SwapLIDs(a, b *Port) bool {
	defer f.lock().Unlock()
	a, b = a.addressee(), b.addressee()
	if a.lmc != b.lmc {
		return false
	}
	f.subnet.swap(a, b)
	return true
}

func (s *subnet) swap(a, b *Port) {
	lidA, lidB := a.lid, b.lid
	s.place(a, lidB)
	s.place(b, lidA)
	if s.manager != nil {
		s.managerLID = s.manager.lid
	}
}
