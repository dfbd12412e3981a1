package finding

import (
	"fmt"
	"strings"
	"time"

	"pmdaib/mad"
)

// Symptom is something that is counted at a port, and is a fault if it comes too often.
type Symptom uint8

// Symptoms.
const (
	SymbolErrors Symptom = iota
	ReceiveErrors
	Recoveries
	IntegrityErrors
	UncorrectableBlocks
	Flaps
	DiscardedPackets
	NumSymptoms
)

// Symptoms describes each. A row is also a setting of the config.
var Symptoms = [NumSymptoms]struct {
	Name string
	Kind Kind
	// Counters are added up. There are none for what is no standard counter.
	Counters mad.CounterSet
	// Noun names what is counted, in the plural.
	Noun string
	// Default is the highest rate that is no fault, as the config would give it.
	Default string
}{
	SymbolErrors:        {"symbol_errors", LinkErrors, 1 << mad.SymbolErrors, "symbol errors", "10/1m"},
	ReceiveErrors:       {"receive_errors", LinkErrors, 1 << mad.RcvErrors, "damaged packets", "1/1m"},
	Recoveries:          {"link_recoveries", LinkErrors, 1 << mad.LinkErrorRecovery, "link recoveries", "2/10m"},
	IntegrityErrors:     {"integrity_errors", LinkErrors, 1<<mad.LocalLinkIntegrityErrors | 1<<mad.ExcessiveBufferOverruns, "integrity errors and buffer overruns", "0/10m"},
	UncorrectableBlocks: {"uncorrectable_blocks", LinkErrors, 0, "uncorrectable FEC blocks", "0/10m"},
	Flaps:               {"flaps", LinkFlapping, 1 << mad.LinkDowned, "losses of the link", "2/10m"},
	DiscardedPackets:    {"discards", Discards, 1 << mad.XmitDiscards, "discarded packets", "10/1m"},
}

// Rate is a count in a period.
type Rate struct {
	Count  uint64
	Period time.Duration
}

// In returns how many the rate allows in a time, which counts as at least its period.
func (r Rate) In(time time.Duration) float64 {
	return float64(r.Count) * max(1, time.Seconds()/r.Period.Seconds())
}

func (r Rate) String() string { return fmt.Sprintf("%d in %s", r.Count, Span(r.Period)) }

// Thresholds holds, for each symptom, the highest rate at one port that is no fault.
type Thresholds [NumSymptoms]Rate

// Span writes a length of time in its two largest units, such as 3d4h or 10m.
func Span(length time.Duration) string {
	if length < time.Second {
		return length.Round(time.Millisecond).String()
	}
	var text strings.Builder
	left, shown := length.Round(time.Second), 0
	for _, unit := range []struct {
		length time.Duration
		letter string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if left >= unit.length && shown < 2 {
			fmt.Fprintf(&text, "%d%s", left/unit.length, unit.letter)
		}
		if text.Len() > 0 {
			shown++
		}
		left %= unit.length
	}
	return text.String()
}
