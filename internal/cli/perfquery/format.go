package perfquery

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// write prints JSON, or else the real tool's own layout, which scripts parse.
func (r *run) write(w io.Writer, readings []reading) error {
	if r.JSON {
		ports := make([]rows.Row, len(readings))
		for i, port := range readings {
			ports[i] = r.row(port)
		}
		return rows.WriteJSON(w, slices.Values(ports))
	}
	const typicalSize = 1 << 10
	out := make([]byte, 0, len(readings)*typicalSize)
	for _, port := range readings {
		out = r.appendText(out, port)
	}
	_, err := w.Write(out)
	return err
}

// wireOrder returns the indexes of a layout's fields, by their offsets.
func wireOrder(layout *mad.Layout) []int {
	order := make([]int, len(layout.Fields))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(layout.Fields[a].Offset, layout.Fields[b].Offset) })
	return order
}

func (r *run) appendText(out []byte, port reading) []byte {
	layout := port.layout
	mask, mask2 := uint16(r.capabilities), uint64(r.capabilities>>16)
	var select2Before mad.Counter // the counter that CounterSelect2 is printed above
	switch layout {
	case mad.PortCounters:
		out = fmt.Appendf(out, "# Port counters: Lid %d port %d (CapMask: 0x%02X)\n", r.LID, port.port, mask)
		select2Before = mad.LocalLinkIntegrityErrors
	case mad.PortCountersExtended:
		out = fmt.Appendf(out, "# Port extended counters: Lid %d port %d (CapMask: 0x%02X CapMask2: 0x%07X)\n", r.LID, port.port, mask, mask2)
		select2Before = mad.SymbolErrors
	default:
		out = fmt.Appendf(out, "# %s counters: Lid %d port %d\n", layout.Name, r.LID, port.port)
	}
	out = appendDecimal(out, "PortSelect", port.portSelect)
	out = appendHex(out, "CounterSelect", port.counterSelect, layout.CounterSelect)

	for _, i := range wireOrder(layout) {
		c := port.counters[i]
		if layout == mad.PortCountersExtended && !r.printsWide(mad.Counter(i)) {
			continue
		}
		if layout.CounterSelect2.Width > 0 && mad.Counter(i) == select2Before {
			out = appendHex(out, "CounterSelect2", port.counterSelect2, layout.CounterSelect2)
		}
		// Scripts expect every line of the basic report, so an unsupported XmitWait is printed as 0.
		if layout == mad.PortCounters && mad.Counter(i) == mad.XmitWait && !c.supported {
			c.value = 0
		}
		out = appendDecimal(out, layout.Fields[i].Name, c.value)
	}
	return out
}

// printsWide follows the real tool, which prints the extended report in three
// blocks and looks at no capability within a block.
func (r *run) printsWide(c mad.Counter) bool {
	const withinBlocks = mad.PMAExtendedNoIETF | mad.PMAXmitWait | mad.PMAQP1Dropped
	return (r.capabilities | withinBlocks).Has(mad.PortCountersExtended.Fields[c].Needs)
}

func appendLabel(out []byte, name string) []byte {
	const dots = "................................"
	return append(append(append(out, name...), ':'), dots[min(len(name), len(dots)):]...)
}

func appendDecimal(out []byte, name string, value uint64) []byte {
	return append(strconv.AppendUint(appendLabel(out, name), value, 10), '\n')
}

func appendHex(out []byte, name string, value uint64, field mad.Field) []byte {
	return fmt.Appendf(appendLabel(out, name), "0x%0*x\n", field.Width/4, value)
}

// row holds only the counters that the port claims to have.
func (r *run) row(port reading) rows.Row {
	counters := make(rows.Row, 0, len(port.counters))
	var saturated []string
	for _, i := range wireOrder(port.layout) {
		c, name := port.counters[i], port.layout.Fields[i].Name
		if !c.supported {
			continue
		}
		counters.Add(name, rows.Number(c.value))
		if c.saturated() {
			saturated = append(saturated, name)
		}
	}
	return rows.Row{
		{Key: "lid", Value: rows.Number(r.LID)},
		{Key: "port", Value: rows.Number(port.port)},
		{Key: "attribute", Value: rows.Text(port.layout.Name)},
		{Key: "capMask", Value: rows.Hex(uint64(uint16(r.capabilities)), 4)},
		{Key: "capMask2", Value: rows.Hex(uint64(r.capabilities>>16), 7)},
		{Key: "counters", Value: rows.Object(counters)},
		{Key: "saturated", Value: rows.List(saturated, rows.Text)},
	}
}
