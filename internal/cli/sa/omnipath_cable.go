package sa

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// Omni-Path's SA keeps one page of each cable's memory, and gives it in two
// records. Here the two are joined, so that the whole page follows the header.
const (
	cableHeaderSize = 8
	cablePageStart  = 128 // the page's address in the cable
	cablePageSize   = 128
	cablePartSize   = cablePageSize / 2
)

var (
	cableLastByte = mad.Field{Offset: 40, Width: 7}
	cableAddress  = mad.Field{Offset: 48, Width: 12}
)

// pageByte places a byte of the page by its address, as the standards give it.
func pageByte(address uint16) mad.Field { return bits(8*(cableHeaderSize+address-cablePageStart), 8) }

// cableLayout says where a standard keeps what all cables have, by address.
type cableLayout struct {
	vendor, oui, part, revision, serial, date, connector uint16

	technology mad.Field
}

func cableRecord() record {
	const standardPort, doubleDensity = 4, 0x18
	kind, identifier := bits(60, 4), pageByte(128)
	isCMIS := func(record []byte) bool { return identifier.Get(record) == doubleDensity }
	isSFF := func(record []byte) bool { return !isCMIS(record) }

	fields := []field{widePort(), coded("PortType", kind, portType)}
	// No standard covers the page of another type of port.
	add := func(applies func([]byte) bool, more []field) {
		for _, f := range more {
			fields = append(fields, onlyIf(kind, standardPort, onlyWhen(applies, f)))
		}
	}
	add(isSFF, sff8636Fields())
	add(isCMIS, cmisFields())
	r := lidRecord(attrCableRecord, cableHeaderSize+cablePartSize, append(fields, field{"BytesByAddress", pageDump})...)
	r.always = []filter{
		{match: match{cableLastByte, 1 << 2}, value: value{number: cablePageSize - 1}},
		{match: match{cableAddress, 1 << 4}, value: value{number: cablePageStart}},
	}
	return r
}

func (l cableLayout) fields() []field {
	padded := func(name string, address, size uint16) field {
		return field{name, func(record []byte) rows.Value {
			return rows.Text(strings.TrimRight(mad.Description(record[pageByte(address).Offset/8:][:size]), " "))
		}}
	}
	return []field{
		hex("Identifier", pageByte(128)), padded("Vendor", l.vendor, 16), hex("VendorOUI", bits(pageByte(l.oui).Offset, 24)),
		padded("Part", l.part, 16), padded("Revision", l.revision, 2), padded("Serial", l.serial, 16), padded("DateCode", l.date, 8),
		coded("Connector", pageByte(l.connector), cableConnector), coded("Technology", l.technology, cableTechnology),
	}
}

const noConnector = 0x23

func cableConnector(code uint64) string {
	return oneOf([]string{"unknown", 0x0C: "MPO 1x12", "MPO 2x16", noConnector: "not separable", "MXC 2x16"}...)(code)
}

const firstCopper = 0xA

func cableTechnology(code uint64) string {
	return oneOf([]string{
		"850 nm VCSEL", "1310 nm VCSEL", "1550 nm VCSEL", "1310 nm FP", "1310 nm DFB", "1550 nm DFB", "1310 nm EML", "1550 nm EML",
		"other", "1490 nm DFB", firstCopper: "passive copper", "equalized passive copper", "active copper at both ends",
		"active copper at the far end", "active copper at the near end", "linear active copper",
	}...)(code)
}

// length has no value for a transceiver, which cannot know what is plugged into it.
func (l cableLayout) length(metres func(record []byte) float64) field {
	return field{"LengthM", func(record []byte) rows.Value {
		isWhole := l.technology.Get(record) >= firstCopper || pageByte(l.connector).Get(record) == noConnector
		return rows.Decimal(metres(record)).When(isWhole && metres(record) > 0)
	}}
}

func sff8636Fields() []field {
	layout := cableLayout{
		vendor: 148, oui: 165, part: 168, revision: 184, serial: 196, date: 212, connector: 130,
		technology: bits(pageByte(147).Offset, 4),
	}
	// Classes 1 to 4 are in the top two bits, and the bottom two add 5 to 7.
	powerClass := func(record []byte) uint64 {
		code := pageByte(129).Get(record)
		if code&3 != 0 {
			return 4 + code&3
		}
		return 1 + code>>6
	}
	watts := [...]float64{1: 1.5, 2, 2.5, 3.5, 4, 4.5, 5}
	return append(layout.fields(),
		layout.length(func(record []byte) float64 { return float64(pageByte(146).Get(record)) }),
		field{"MaxPowerW", func(record []byte) rows.Value { return rows.Decimal(watts[powerClass(record)]) }},
		field{"PowerClass", func(record []byte) rows.Value { return rows.Number(powerClass(record)) }},
		field{"LaneMbps", func(record []byte) rows.Value {
			mbps := 100 * pageByte(140).Get(record)
			if pageByte(140).Get(record) == 0xFF {
				mbps = 250 * pageByte(222).Get(record)
			}
			return rows.Number(mbps).When(mbps > 0)
		}},
		hex("BaseChecksum", pageByte(191)), hex("ExtendedChecksum", pageByte(223)))
}

func cmisFields() []field {
	layout := cableLayout{
		vendor: 129, oui: 145, part: 148, revision: 164, serial: 166, date: 182, connector: 203, technology: pageByte(212),
	}
	return append(layout.fields(),
		layout.length(func(record []byte) float64 {
			code := pageByte(202).Get(record)
			return float64(code&0x3F) * math.Pow10(int(code>>6)) / 10
		}),
		field{"MaxPowerW", func(record []byte) rows.Value { return rows.Decimal(float64(pageByte(201).Get(record)) / 4) }})
}

func pageDump(record []byte) rows.Value {
	const lineSize = 16
	var lines rows.Row
	for line := range slices.Chunk(record[cableHeaderSize:], lineSize) {
		lines.Add(strconv.Itoa(cablePageStart+lineSize*len(lines)), rows.Text(fmt.Sprintf("% x", line)))
	}
	return rows.Object(lines)
}

// cablePages joins the two halves of each port's page.
func (s *session) cablePages(ctx context.Context) ([][]byte, error) {
	parts, err := s.matching(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(parts, bytes.Compare)
	const portSize = 5 // of a LID and a port's number
	isHalf := func(part []byte, address uint64) bool {
		return cableAddress.Get(part) == address && cableLastByte.Get(part) == cablePartSize-1
	}
	var pages [][]byte
	for pair := range slices.Chunk(parts, 2) {
		first, second := pair[0], pair[len(pair)-1]
		if !isHalf(first, cablePageStart) || !isHalf(second, cablePageStart+cablePartSize) || !bytes.Equal(first[:portSize], second[:portSize]) {
			return nil, fmt.Errorf("%w: it lacks half of a cable's page", mad.ErrMalformed)
		}
		pages = append(pages, slices.Concat(first[:cableHeaderSize+cablePartSize], second[cableHeaderSize:][:cablePartSize]))
	}
	return pages, nil
}
