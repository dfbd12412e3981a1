package host

import (
	"strconv"
	"sync"
	"time"

	"pmdaib/mad"
)

// P_Keys of the default partition, in which management traffic travels.
const (
	fullMember    = 0xFFFF
	limitedMember = 0x7FFF
)

// Each of these files can cost a firmware command, so an answer is reused.
const (
	managerLife   = time.Second
	noManagerLife = 20 * time.Millisecond
	pkeysLife     = 10 * time.Second // the least time between two readings of the table
)

// A Subnet tells what the subnet manager has set on a port. It reads by itself
// and is safe for concurrent use, since a MAD client asks from its own goroutines.
type Subnet struct {
	mu     sync.Mutex
	reader *reader

	status      Status
	managerRead time.Time

	pkeys     []*Value[uint16]
	pkeysRead time.Time
	allRead   bool // otherwise just the first entry, which is usually enough
	index     uint16
}

// NewSubnet returns the port's view of its subnet.
func (p *Port) NewSubnet() *Subnet {
	r := newReader(p.Device.host.reader.now)
	q := &queue{reader: r}
	if p.adapter != nil {
		s := &Subnet{reader: r, status: p.adapter.status(q), pkeys: p.adapter.pkeys(q)}
		s.DoubtPKeys()
		return s
	}
	s := &Subnet{reader: r, status: statusFiles(q, p.dir)}
	for i := range list(p.dir + "/pkeys") {
		s.pkeys = append(s.pkeys, statusFile(q, p.dir+"/pkeys/"+strconv.Itoa(i), parseNumber[uint16]))
	}
	s.DoubtPKeys()
	return s
}

// Manager returns the address of the subnet manager, or LID 0.
func (s *Subnet) Manager() (mad.LID, uint8) {
	s.mu.Lock()
	defer s.mu.Unlock()
	life := managerLife
	if lid, _ := s.status.SMLID.Get(); !lid.Assigned() {
		life = noManagerLife
	}
	if now := s.reader.now(); now.Sub(s.managerRead) >= life {
		s.managerRead = now
		s.status.SMLID.Want()
		s.status.SMSL.Want()
		s.reader.read()
	}
	lid, _ := s.status.SMLID.Get()
	sl, _ := s.status.SMSL.Get()
	return lid, sl
}

// Address returns the port's own LID and GID. Either is zero while unknown.
func (s *Subnet) Address() (mad.LID, GID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.LID.Want()
	s.status.GID.Want()
	s.status.LMC.Want()
	s.reader.read()
	lid, _ := s.status.LID.Get()
	gid, _ := s.status.GID.Get()
	return lid, gid
}

// LMC returns the port's, as of the last call of Address.
func (s *Subnet) LMC() uint8 {
	s.mu.Lock()
	defer s.mu.Unlock()
	lmc, _ := s.status.LMC.Get()
	return lmc
}

// PKeyIndex returns where the management P_Key stands: 0xFFFF, else 0x7FFF,
// else the 0 that other tools assume.
func (s *Subnet) PKeyIndex() uint16 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index
}

// DoubtPKeys reads the table again, unless it has just been read. Call it when
// queries go unanswered, as they do after the subnet manager moves the P_Key.
func (s *Subnet) DoubtPKeys() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.reader.now()
	if len(s.pkeys) == 0 || now.Sub(s.pkeysRead) < pkeysLife {
		return
	}
	s.pkeysRead, s.allRead = now, false
	s.pkeys[0].Want()
	s.reader.read()
	if index, found := s.findEither(fullMember); found {
		s.index = index
	}
}

// Membership is a port's standing in the default partition.
type Membership uint8

// Two limited members cannot talk to each other.
const (
	UnknownMember Membership = iota // the table cannot be read
	NoMember
	LimitedMember
	FullMember
)

// Membership says which management P_Key the port has.
func (s *Subnet) Membership() Membership {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := s.find(fullMember); found {
		return FullMember
	}
	if _, found := s.find(limitedMember); found {
		return LimitedMember
	}
	if len(s.pkeys) > 0 {
		if _, read := s.pkeys[0].Get(); read {
			return NoMember
		}
	}
	return UnknownMember
}

// FindPKey returns the index of a partition, as a full member if possible.
func (s *Subnet) FindPKey(pkey uint16) (index uint16, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findEither(pkey)
}

func (s *Subnet) findEither(pkey uint16) (uint16, bool) {
	if index, found := s.find(pkey | (fullMember - limitedMember)); found {
		return index, true
	}
	return s.find(pkey & limitedMember)
}

func (s *Subnet) find(pkey uint16) (uint16, bool) {
	if pkey&limitedMember == 0 { // marks an empty entry
		return 0, false
	}
	for i, entry := range s.pkeys {
		if i == 1 && !s.allRead {
			s.allRead = true
			for _, rest := range s.pkeys[1:] {
				rest.Want()
			}
			s.reader.read()
		}
		if value, _ := entry.Get(); value == pkey {
			return uint16(i), true
		}
	}
	return 0, false
}

// DoubtManager makes the next call of Manager read the address afresh.
func (s *Subnet) DoubtManager() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.managerRead = time.Time{}
}
