package fabric

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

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

// The cache has no field for FDR10, so it goes in the padding after each node's
// SwitchInfo, which ibnetdiscover carries along unread: a mark, and then one
// bit for each port. Baselines on users' disks depend on this layout.
const (
	extensionMark   = "pmdaib/1"
	extensionOffset = 24
	fdr10Offset     = extensionOffset + len(extensionMark)
)

// fdr10Bit returns a port's bit in the padded SwitchInfo.
func fdr10Bit(port uint8) mad.Field {
	return mad.Field{Offset: uint16(8*fdr10Offset) + uint16(port), Width: 1}
}

var little = binary.LittleEndian

// stored reports whether a cache has a record of the port.
func (p *Port) stored() bool { return p.State != 0 || p.Peer != nil }

// WriteCache writes the topology as ibnetdiscover's --cache does. The cache
// keeps all that [Diff] compares. Each PortInfo in it is built from the fields
// of a [Port], and so holds no M_Key.
func (t *Topology) WriteCache(w io.Writer) error {
	ports, hops := 0, 0
	for _, node := range t.Nodes {
		ports, hops = ports+len(storedPorts(node)), max(hops, len(node.Route))
	}
	out := bufio.NewWriterSize(w, writeBufferSize)
	record := little.AppendUint32(nil, cacheMagic)
	record = little.AppendUint32(record, cacheVersion)
	record = little.AppendUint32(record, uint32(len(t.Nodes)))
	record = little.AppendUint32(record, uint32(ports))
	record = little.AppendUint64(record, uint64(t.Origin.Node.GUID))
	record = little.AppendUint32(record, uint32(hops))
	_, _ = out.Write(record) // Flush returns any error
	for _, node := range t.Nodes {
		record = t.appendNode(record[:0], node)
		_, _ = out.Write(record)
	}
	for _, node := range t.Nodes {
		for _, port := range storedPorts(node) {
			record = appendPort(record[:0], port)
			_, _ = out.Write(record)
		}
	}
	return out.Flush()
}

func storedPorts(node *Node) []*Port {
	ports := make([]*Port, 0, len(node.Ports))
	for i := range node.Ports {
		if port := &node.Ports[i]; port.stored() {
			ports = append(ports, port)
		}
	}
	return ports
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

func (t *Topology) appendNode(record []byte, node *Node) []byte {
	var switchInfo, description [mad.SMPDataSize]byte
	if node.EnhancedPort0 {
		mad.SwitchEnhancedPort0.Set(switchInfo[:], 1)
	}
	if !t.noFDR10 {
		copy(switchInfo[extensionOffset:], extensionMark)
	}
	ports := storedPorts(node)
	for _, port := range ports {
		if port.Link.Speed == mad.FDR10 {
			fdr10Bit(port.Number).Set(switchInfo[:], 1)
		}
	}
	copy(description[:], node.Description)
	entry := node.portWithGUID(t.Origin.GUID)

	record = little.AppendUint16(record, uint16(node.Ports[0].LID))
	record = appendFlag(append(record, node.Ports[0].LMC), node.EnhancedPort0)
	record = append(record, switchInfo[:]...)
	record = little.AppendUint64(record, uint64(node.GUID))
	record = append(record, uint8(node.Type), uint8(node.PortCount()))
	record = append(record, entry.Info()[:]...)
	record = append(record, description[:]...)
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
	return &info
}

// record hands out the fields of one record of a cache, in order.
type record []byte

func (r *record) take(size int) []byte {
	field := (*r)[:size]
	*r = (*r)[size:]
	return field
}

func (r *record) uint8() uint8   { return r.take(1)[0] }
func (r *record) uint32() uint32 { return little.Uint32(r.take(4)) }
func (r *record) guid() mad.GUID { return mad.GUID(little.Uint64(r.take(8))) }

// portKey is how a cache refers to a port.
type portKey struct {
	guid   mad.GUID // the port's, not its node's
	number uint8
}

func (r *record) key() portKey { return portKey{r.guid(), r.uint8()} }

type cachedPort struct {
	port   *Port
	info   mad.PortInfo
	linked bool
	peer   portKey
}

type cacheReader struct {
	*builder
	in     io.Reader
	offset int
	buffer [256 * cacheKeySize]byte

	originPort mad.GUID
	fdr10      map[*Port]bool
	byKey      map[portKey]*Port
	cached     []cachedPort
}

func readCache(in io.Reader) (*Topology, error) {
	c := cacheReader{builder: newBuilder(FromFile), in: in, fdr10: map[*Port]bool{}, byKey: map[portKey]*Port{}}
	if err := c.readRecords(); err != nil {
		return nil, fmt.Errorf("byte %d: %w", c.offset, err)
	}
	if err := c.joinPorts(); err != nil {
		return nil, err
	}
	c.addLooseEnds(Silent)
	c.addUnreadPorts()
	return c.finish(), nil
}

func (c *cacheReader) next(size int) (record, error) {
	read, err := io.ReadFull(c.in, c.buffer[:size])
	c.offset += read
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the cache is cut short")
	}
	return c.buffer[:size], err
}

func (c *cacheReader) readRecords() error {
	header, err := c.next(cacheHeaderSize)
	if err != nil {
		return err
	}
	_, version, nodes, ports, origin := header.uint32(), header.uint32(), header.uint32(), header.uint32(), header.guid()
	if version != cacheVersion {
		return fmt.Errorf("the cache has version %d; only %d is known", version, cacheVersion)
	}
	for range nodes {
		if err := c.readNode(origin); err != nil {
			return err
		}
	}
	for range ports {
		if err := c.readPort(); err != nil {
			return err
		}
	}
	if _, err := c.next(1); err == nil {
		return errors.New("the cache goes on after its last port")
	}
	node := c.topology.Node(origin)
	if node == nil {
		return fmt.Errorf("the cache lacks node %v, where discovery began", origin)
	}
	c.topology.Origin = node.portWithGUID(c.originPort)
	return nil
}

func (c *cacheReader) readNode(origin mad.GUID) error {
	r, err := c.next(cacheNodeSize)
	if err != nil {
		return err
	}
	r.take(3) // the LID and LMC, which port 0 repeats
	enhanced, switchInfo := r.uint8() != 0, r.take(mad.SMPDataSize)
	r.take(10) // the GUID, type and port count, which NodeInfo repeats
	info := (*mad.NodeInfo)(r.take(mad.SMPDataSize))
	node, err := c.addNodeInfo(info)
	if err != nil {
		return err
	}
	node.EnhancedPort0, node.Description = enhanced, mad.Description(r.take(mad.SMPDataSize))
	if node.GUID == origin {
		c.originPort = info.PortGUID()
	}
	if string(switchInfo[extensionOffset:fdr10Offset]) != extensionMark {
		c.topology.noFDR10, c.topology.inexactNames = true, true
	} else {
		for i := range node.Ports {
			if fdr10Bit(uint8(i)).Get(switchInfo) != 0 {
				c.fdr10[&node.Ports[i]] = true
			}
		}
	}
	_, err = c.next(cacheKeySize * int(r.uint8())) // each port names its node anyway
	return err
}

func (c *cacheReader) readPort() error {
	r, err := c.next(cachePortSize)
	if err != nil {
		return err
	}
	key := r.key()
	r.take(4) // the number on a chassis, and the LID and LMC, which PortInfo repeats
	cached := cachedPort{info: mad.PortInfo(r.take(mad.SMPDataSize))}
	place := Place{r.guid(), key.number}
	cached.linked, cached.peer = r.uint8() != 0, r.key()
	switch cached.port = c.topology.Port(place); {
	case cached.port == nil:
		return fmt.Errorf("port %v belongs to no node in the cache", place)
	case c.byKey[key] != nil || len(c.cached) == c.ports+len(c.topology.Nodes):
		return fmt.Errorf("port %v, or its port GUID, is stored twice", place)
	}
	cached.port.GUID, c.byKey[key] = key.guid, cached.port
	if key.number == 0 {
		cached.port.setInfo(&cached.info)
	} else {
		c.cached = append(c.cached, cached)
	}
	return nil
}

// joinPorts runs once every switch's port 0 is known.
func (c *cacheReader) joinPorts() error {
	for i := range c.cached {
		cached := &c.cached[i]
		port := cached.port
		port.setInfo(&cached.info)
		if c.fdr10[port] {
			port.Link.Speed = mad.FDR10
		}
		if cached.linked {
			// ibnetdiscover leaves out a port that stopped answering, and keeps the cable to it.
			port.Peer = c.byKey[cached.peer]
		}
	}
	for port := range c.topology.LinkedPorts() {
		if port.Peer.Peer != port || port.Peer == port {
			return fmt.Errorf("the cable in port %v does not lead back to it", port.Place())
		}
	}
	return nil
}

// addUnreadPorts makes a gap of each port whose PortInfo the cache should hold.
func (c *cacheReader) addUnreadPorts() {
	for _, node := range c.topology.Nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.State == 0 && (node.IsSwitch() || port.Peer != nil) {
				c.addGap(port, Unread)
			}
		}
	}
}
