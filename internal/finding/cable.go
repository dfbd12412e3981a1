package finding

import (
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// CableRecord is what a collector remembers of one end of a cable. It follows
// the cable from port to port. It is stored by gob, so a field may be added,
// but none may be renamed or change its meaning.
type CableRecord struct {
	// ID is made of the vendor, part and serial number, and FarID is the same for the other end.
	ID, FarID string
	// Place is where it was last read, and Where the same in words.
	Place fabric.Place
	Where string
	Seen  time.Time
	// Removed says that it has since been taken from there.
	Removed bool
	// MovedFrom is where it was before, until MovedAt, or "".
	MovedFrom string
	MovedAt   time.Time
	// Faults holds the kinds of finding that it gave cause for when it was last read.
	Faults []Kind

	// Days holds up to [MaxCableDays], the oldest first.
	Days  []CableDay
	Today OpenDay
	// Spans holds the bit errors of the last hours, the oldest first.
	Spans []BitSpan
	FEC   mad.FEC
}

// Limits on a [CableRecord].
const (
	MaxCableDays = 30
	CableLanes   = 4
)

// Light holds a level for each lane, in hundredths of a dB above -41 dBm. 0 is none.
type Light [CableLanes]uint16

// CableDay is one day of a cable's life. The first is cut short, so that there is soon one to compare with.
type CableDay struct {
	// Start is in seconds since 1970.
	Start uint32
	// Received and Sent hold the dimmest reading of each lane.
	Received, Sent Light
	// RawBER is 0 if it is unknown.
	RawBER float32
}

// OpenDay is a day that has yet to end.
type OpenDay struct {
	CableDay
	Readings        int
	Bits, RawErrors float64
}

// BitSpan is what a port has received in some time.
type BitSpan struct {
	Seconds, Bits          float32
	Raw, Effective, Symbol float32
	// Old says that these were on the counters when they were first read.
	Old bool
}
