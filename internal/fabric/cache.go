package fabric

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"pmdaib/mad"
)

// The cache of ibnetdiscover is a header, the nodes and then the ports. Numbers
// are little-endian, and the attributes within are as on the wire.
const (
	cacheMagic   = 0x8FE7832B
	cacheVersion = 1

	cacheHeaderSize = 28
	cacheNodeSize   = 207 // followed by one key for each of its stored ports
	cacheKeySize    = 9
	cachePortSize   = 95
)

// What the cache has no field for goes in the padding after each node's
// SwitchInfo, which ibnetdiscover carries along unread: whether the node has
// labels, whether its description went unread, the omissions, a mark, and then a
// bit for each port that runs FDR10.
//
// Labels follow the last port, where ibnetdiscover stops reading. For each node
// that has any, each port from 1 up has a byte of length and then the text.
//
// Baselines on users' disks depend on this layout.
const (
	labelledOffset  = 21
	extensionMark   = "pmdaib/1"
	unnamedOffset   = 22
	omissionsOffset = 23
	extensionOffset = 24
	fdr10Offset     = extensionOffset + len(extensionMark)
)

// fdr10Bit returns a port's bit in the padded SwitchInfo.
func fdr10Bit(port uint8) mad.Field {
	return mad.Field{Offset: uint16(8*fdr10Offset) + uint16(port), Width: 1}
}

var little = binary.LittleEndian

// WriteCache writes the topology as ibnetdiscover's --cache does. The cache
// keeps all that [Diff] compares. Each PortInfo in it is built from the fields
// of a [Port], and so holds no M_Key.
func (t *Topology) WriteCache(w io.Writer) error {
	ports, hops := 0, 0
	for _, node := range t.Nodes {
		hops = max(hops, len(node.Route))
		for range node.knownPorts() {
			ports++
		}
	}
	out := bufio.NewWriterSize(w, writeBufferSize)
	record := little.AppendUint32(nil, cacheMagic)
	record = little.AppendUint32(record, cacheVersion)
	record = little.AppendUint32(record, uint32(len(t.Nodes)))
	record = little.AppendUint32(record, uint32(ports))
	record = little.AppendUint64(record, uint64(t.Origin.Node.GUID))
	record = little.AppendUint32(record, uint32(hops))
	_, _ = out.Write(record) // Flush returns any error
	seen := newSide(t)
	for _, node := range t.Nodes {
		record = t.appendNode(record[:0], node, !seen.knowsDescription(node))
		_, _ = out.Write(record)
	}
	for _, node := range t.Nodes {
		for port := range node.knownPorts() {
			record = appendPort(record[:0], port)
			_, _ = out.Write(record)
		}
	}
	for _, node := range t.Nodes {
		record = appendLabels(record[:0], node)
		_, _ = out.Write(record)
	}
	return out.Flush()
}

func appendLabels(record []byte, node *Node) []byte {
	for i := 1; i < len(node.labels); i++ {
		record = append(append(record, uint8(len(node.labels[i]))), node.labels[i]...)
	}
	return record
}

func appendFlag(record []byte, flag bool) []byte {
	if flag {
		return append(record, 1)
	}
	return append(record, 0)
}

func appendKey(record []byte, port *Port) []byte {
	return append(little.AppendUint64(record, uint64(port.GUID)), port.Number)
}

func (t *Topology) appendNode(record []byte, node *Node, unnamed bool) []byte {
	var switchInfo, description [mad.SMPDataSize]byte
	if node.EnhancedPort0 {
		mad.SwitchEnhancedPort0.Set(switchInfo[:], 1)
	}
	if node.labels != nil {
		switchInfo[labelledOffset] = 1
	}
	if unnamed {
		switchInfo[unnamedOffset] = 1
	}
	switchInfo[omissionsOffset] = uint8(t.lacks)
	copy(switchInfo[extensionOffset:], extensionMark)
	ports := slices.Collect(node.knownPorts())
	for _, port := range ports {
		if port.Link.Speed == mad.FDR10 {
			fdr10Bit(port.Number).Set(switchInfo[:], 1)
		}
	}
	copy(description[:], node.Description)
	entry := node.portWithGUID(0)
	if node == t.Origin.Node {
		entry = t.Origin
	}

	record = little.AppendUint16(record, uint16(node.Ports[0].LID))
	record = appendFlag(append(record, node.Ports[0].LMC), node.EnhancedPort0)
	record = append(record, switchInfo[:]...)
	record = little.AppendUint64(record, uint64(node.GUID))
	record = append(record, uint8(node.Type), uint8(node.PortCount()))
	record = append(record, entry.Info()[:]...)
	record = append(record, description[:]...)
	ports = ports[:min(len(ports), math.MaxUint8)] // With port 0, a switch of 255 ports has 256, and the count is a byte.
	record = append(record, uint8(len(ports)))
	for _, port := range ports {
		record = appendKey(record, port)
	}
	return record
}

func appendPort(record []byte, port *Port) []byte {
	record = append(appendKey(record, port), 0) // no number on a chassis
	record = append(little.AppendUint16(record, uint16(port.LID)), port.LMC)
	record = append(record, port.portInfo()[:]...)
	record = little.AppendUint64(record, uint64(port.Node.GUID))
	if port.Peer == nil {
		return appendKey(appendFlag(record, false), &Port{})
	}
	return appendKey(appendFlag(record, true), port.Peer)
}

// portInfo is the inverse of setInfo.
func (p *Port) portInfo() *mad.PortInfo {
	// A text file tells no capabilities, and without these its speeds would be ignored.
	capabilities := p.Capabilities
	if capabilities == 0 {
		capabilities = mad.PortHasExtSpeeds | mad.PortHasMask2 | mad.PortHasExtSpeeds2
	}
	var info mad.PortInfo
	info.Set(mad.PortLID, uint64(p.LID))
	info.Set(mad.PortLMC, uint64(p.LMC))
	info.Set(mad.PortCapabilityMask, uint64(capabilities.Mask()))
	info.Set(mad.PortCapabilityMask2, uint64(capabilities>>32))
	info.Set(mad.PortLocalPort, uint64(p.Number))
	info.Set(mad.PortStateField, uint64(p.State))
	info.Set(mad.PortPhysicalState, uint64(p.Physical))
	info.Set(mad.PortVLCap, uint64(p.VLCap))
	info.SetLink(p.Link, p.Offer)
	if p.baseSpeed != 0 {
		info.Set(mad.PortSpeedActive, uint64(p.baseSpeed))
	}
	return &info
}
