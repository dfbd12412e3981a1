package snapshot

import (
	"slices"
	"time"
)

// BitErrors is what a port has received wrongly.
type BitErrors struct {
	// SinceClear is the hardware's counts, which reach back over Age. Other tools clear them,
	// and the sight of a new cable counts as a clear.
	SinceClear BitCounts
	Age        time.Duration
	// Total starts from those and never falls while the agent runs.
	Total BitCounts
	// Raw, Effective and Symbol are the bit error ratios since the clear:
	// before FEC, after it, and after retransmission too.
	Raw, Effective, Symbol Maybe[float64]
}

// BitCounts counts bits.
type BitCounts struct {
	Received uint64
	// RawByLane is in the order of the port's lanes. Those that it lacks are 0.
	RawByLane [8]uint64
	// Effective is not counted by older firmware.
	Effective Maybe[uint64]
	Symbol    uint64
}

// Raw returns the errors before FEC on all lanes.
func (c *BitCounts) Raw() (sum uint64) {
	for _, errors := range c.RawByLane {
		sum += errors
	}
	return sum
}

// Bin counts the FEC blocks in which from Low to High symbols were corrected.
type Bin struct {
	Low, High uint8
	// SinceClear is the hardware's count. Total starts from it and never falls.
	SinceClear, Total uint64
}

// Histogram holds bins in rising order.
type Histogram []Bin

// Margin returns how many more bad symbols the worst block since the last
// clear could have had, and still have been corrected.
func (p *PortDiagnostics) Margin() (symbols int, known bool) {
	most := p.FEC.Value.Corrects()
	for _, bin := range slices.Backward(p.Histogram) {
		if bin.SinceClear > 0 {
			return max(0, most-int(bin.High)), most > 0
		}
	}
	return 0, false
}

// Retransmissions is the totals of physical layer retransmission (PLR), in
// codewords. They never fall. Only a link whose FEC goes with PLR has them.
type Retransmissions struct {
	Received, Rejected, Uncorrectable uint64
	Sent, Resent                      uint64
	// Events counts the times that resending began.
	Events uint64
}
