// Package perfquery reads and clears the counters of one node's ports, with the
// arguments and the output of the infiniband-diags tool of that name.
package perfquery

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"pmdaib/internal/cli/lookup"
	"pmdaib/mad"
)

// Report is a set of counters to show.
type Report uint8

// Reports. Where several are asked for, the last in this list wins.
const (
	Basic  Report = iota
	Hybrid        // Basic, with 64-bit values in place of the 32-bit ones
	Extended
	VLXmitWait
	ExtendedSpeeds
	RcvErrorDetails
	XmitDiscardDetails
	RcvDataSL
	XmitDataSL
)

func (r Report) layout() *mad.Layout {
	return [...]*mad.Layout{
		Basic: mad.PortCounters, Hybrid: mad.PortCounters, Extended: mad.PortCountersExtended,
		VLXmitWait: mad.VLXmitWait, ExtendedSpeeds: mad.ExtendedSpeeds,
		RcvErrorDetails: mad.RcvErrorDetails, XmitDiscardDetails: mad.XmitDiscardDetails,
		RcvDataSL: mad.RcvDataSL, XmitDataSL: mad.XmitDataSL,
	}[r]
}

// Query is what to read and to clear. The zero value reads the local port.
type Query struct {
	Report Report
	// LID, GUID or Name names the node; with none it is the local port.
	Name string
	LID  mad.LID
	GUID mad.GUID
	// SM or SMName is who to ask about a GUID. With neither it is the port's own subnet manager.
	SM     mad.LID
	SMName string
	Ports  []uint8
	// All sums the ports, or stands for all ports if Loop is set too.
	All, Loop bool

	// Reset clears after reading, and ResetOnly instead of it.
	Reset, ResetOnly bool
	// Mask narrows a reset, in the bit numbering of the report's own attribute.
	Mask *uint64
	// Clear, if set, is a reset of just these counters, whatever the report.
	Clear *mad.CounterSet

	JSON bool

	// destination is the node as the user typed it, which a Failure repeats.
	destination string
}

// Failure is what the real tool reports on its standard output, which scripts
// match, together with the cause that it leaves out.
type Failure struct {
	Summary string
	Cause   error
}

func (f *Failure) Error() string {
	if f.Cause == nil {
		return f.Summary
	}
	return f.Cause.Error()
}

func (f *Failure) Unwrap() error { return f.Cause }

// SetArguments reads `[LID|NAME|GUID [PORTS [MASK]]]`. Numbers follow C's rules, as
// in the real tool, but one with a typing mistake is refused instead of being
// read as far as it goes.
func (q *Query) SetArguments(args []string, byGUID bool) error {
	if len(args) > 1 {
		ports, err := parsePorts(args[1])
		if err != nil {
			return err
		}
		q.Ports = ports
	}
	if len(args) > 2 {
		mask, err := strconv.ParseUint(args[2], 0, 64)
		if err != nil {
			return &Failure{"invalid reset mask", fmt.Errorf("%q is not a reset mask; write a hexadecimal one with 0x", args[2])}
		}
		q.Mask = &mask
	}
	if len(args) == 0 {
		return nil
	}

	var err error
	q.destination = args[0]
	switch {
	case byGUID:
		q.GUID, err = parseGUID(args[0])
	case lookup.IsName(args[0]):
		q.Name = args[0]
	default:
		q.LID, err = parseLID(args[0])
	}
	if err != nil {
		return q.unresolved(err)
	}
	return nil
}

func (q *Query) unresolved(cause error) error {
	return &Failure{"can't resolve destination port " + q.destination, cause}
}

// SetManager reads the LID or the name of the subnet manager to ask about a GUID.
func (q *Query) SetManager(text string) (err error) {
	if lookup.IsName(text) {
		q.SMName = text
		return nil
	}
	q.SM, err = parseLID(text)
	if err != nil {
		return unresolvedManager(text, err)
	}
	return nil
}

func unresolvedManager(text string, cause error) error {
	return &Failure{"cannot resolve SM destination port " + text, cause}
}

// parseLID reads a unicast LID.
func parseLID(text string) (mad.LID, error) {
	lid, err := strconv.ParseUint(text, 0, 16)
	if err != nil || !mad.LID(lid).Assigned() {
		return 0, fmt.Errorf("%q is not a LID from 1 to 0xbfff; a GUID needs -G", text)
	}
	return mad.LID(lid), nil
}

func parseGUID(text string) (mad.GUID, error) {
	guid, err := strconv.ParseUint(text, 0, 64)
	if err != nil || guid == 0 {
		return 0, fmt.Errorf("%q is not a port GUID; write a hexadecimal one with 0x", text)
	}
	return mad.GUID(guid), nil
}

// ParseCounters reads a mask in the bit numbering of PortCounters.
func ParseCounters(text string) (mad.CounterSet, error) {
	mask, err := strconv.ParseUint(text, 0, 32)
	if err != nil || mad.CounterSet(mask)&^mad.NarrowCounters != 0 {
		return 0, fmt.Errorf("%q is not a mask of PortCounters' bits, from 0 to %#x", text, uint32(mad.NarrowCounters))
	}
	return mad.CounterSet(mask), nil
}

// parsePorts reads numbers and ranges with commas between them.
func parsePorts(text string) ([]uint8, error) {
	const invalid = "invalid port list"
	var ports []uint8
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 0, 8)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 0, 8)
		switch {
		case firstErr != nil || lastErr != nil:
			return nil, &Failure{invalid, fmt.Errorf("%q is not a port from 0 to 255, nor a range of them", item)}
		case isRange && first >= last:
			return nil, &Failure{Summary: "max port must be greater than min port in range"}
		case last == mad.AllPorts && (isRange || item != text):
			return nil, &Failure{invalid, errors.New("port 255 means every port, so it cannot be part of a list")}
		case len(ports)+int(last-first) >= mad.AllPorts:
			return nil, &Failure{invalid, errors.New("a list holds at most 255 ports")}
		}
		for port := first; port <= last; port++ {
			ports = append(ports, uint8(port))
		}
	}
	if ports == nil {
		return nil, &Failure{invalid, errors.New("the list of ports is empty")}
	}
	return ports, nil
}
