package mad

import "fmt"

// FEC is a link's forward error correction, as NVIDIA's PDDR register numbers it.
type FEC uint16

// The modes that InfiniBand links commonly run.
const (
	FECNone          FEC = 0
	FECFirecode      FEC = 1
	FECRS528         FEC = 2
	FECLowLatency    FEC = 3
	FECRS544         FEC = 7
	FECLowLatencyPLR FEC = 13
)

type fecMode struct {
	code     string
	corrects int
	plr      bool
}

var fecModes = [...]fecMode{
	0: {"none", 0, false}, 1: {"Firecode", 0, false}, 2: {"RS(528,514)", 7, false}, 3: {"RS(271,257)", 7, false},
	4: {"RS(544,514)", 15, false}, 5: {"RS(546,516)", 15, true}, 6: {"RS(544,514)", 15, false}, 7: {"RS(544,514)", 15, false},
	8: {"RS(546,516)", 15, true}, 9: {"RS(272,258)", 7, false}, 10: {"RS(272,258)", 7, false},
	11: {"RS(544,514)", 15, true}, 12: {"RS(544,514)", 15, true},
	13: {"RS(271,257)", 7, true}, 14: {"RS(272,258)", 7, true}, 15: {"RS(272,258)", 7, true},
	16: {"RS(288,258)", 15, true}, 17: {"RS(288,258)", 15, true}, 18: {"RS(288,258)", 15, true},
}

func (f FEC) mode() fecMode {
	if int(f) >= len(fecModes) {
		return fecMode{code: fmt.Sprintf("mode %d", uint16(f))}
	}
	return fecModes[f]
}

func (f FEC) String() string {
	if f.HasPLR() {
		return f.mode().code + " with PLR"
	}
	return f.mode().code
}

// Corrects returns how many bad symbols a block may have, or 0 if the code is no known Reed-Solomon one.
func (f FEC) Corrects() int { return f.mode().corrects }

// HasPLR reports whether the physical layer sends again what FEC cannot correct.
func (f FEC) HasPLR() bool { return f.mode().plr }

// Blame says whose receiver took a link down.
type Blame uint8

// Those to blame.
const (
	BlameUnknown Blame = iota
	BlameLocal
	BlameRemote
)

// DownReason is why a link went down, as NVIDIA's PDDR register numbers it.
type DownReason uint8

// Some of the reasons.
const (
	DownNever     DownReason = 0
	DownUnknown   DownReason = 1
	DownHighBER   DownReason = 2
	DownLostLock  DownReason = 3
	DownUnplugged DownReason = 23
	DownTooHot    DownReason = 25
)

var downReasons = [...]string{
	0: "none", 1: "unknown", 2: "too many bit errors", 3: "lost block lock", 4: "lost lane alignment",
	5: "lost FEC synchronisation", 6: "lost clock lock", 7: "a queue overflowed", 9: "too many minor errors",
	10: "retransmission timed out", 11: "missed heartbeats", 12: "no credits for too long", 13: "too many link integrity errors",
	14: "a buffer overran", 15: "taken down by command", 16: "taken down by command, with many bit errors",
	17: "taken down by command", 18: "taken down by command, with many bit errors", 22: "taken down by command",
	23: "cable unplugged", 24: "module unreadable", 25: "module too hot", 26: "module drew too much current",
	27: "module over the power budget", 28: "raw bit errors set off a recovery", 29: "effective bit errors set off a recovery",
	30: "symbol errors set off a recovery", 31: "a lack of credits set off a recovery",
	32: "far end went to sleep", 33: "far end was disabled", 34: "far end was disabled and locked",
	35: "far end too hot", 36: "far end was forced down", 37: "far end was reset",
	38: "device was reset", 43: "too many link recoveries",
}

func (r DownReason) String() string {
	if int(r) < len(downReasons) && downReasons[r] != "" {
		return downReasons[r]
	}
	return fmt.Sprintf("reason %d", uint8(r))
}
