package fabric

import (
	"errors"
	"fmt"
	"io"

	"pmdaib/mad"
)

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

// cableKey is a port's key and its peer's, which is unique even if one port GUID is not.
type cableKey [2]portKey

type cachedPort struct {
	port *Port
	info mad.PortInfo
	ends cableKey // zero if there is no cable
}

type cacheReader struct {
	*builder
	in     io.Reader
	offset int
	buffer [256 * cacheKeySize]byte

	runsFDR10 map[*Port]bool
	byEnds    map[cableKey]*Port
	cached    []cachedPort
	unnamed   []*Node
	labelled  []*Node
}

func isCache(head []byte) bool { return len(head) >= 4 && little.Uint32(head) == cacheMagic }

func readCache(in io.Reader) (*Topology, error) {
	c := cacheReader{builder: newBuilder(FromFile), in: in, runsFDR10: map[*Port]bool{}}
	if err := c.readRecords(); err != nil {
		return nil, fmt.Errorf("byte %d: %w", c.offset, err)
	}
	if err := c.joinPorts(); err != nil {
		return nil, err
	}
	c.addLooseEnds(Silent)
	c.addUnknownPorts(Unread)
	for _, node := range c.unnamed {
		c.addGap(node.portWithGUID(0), Unread)
	}
	c.addOriginGap()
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
	if nodes > MaxNodes || ports > MaxPorts+nodes { // each switch also has a port 0
		return errTooLarge()
	}
	for range nodes {
		if err := c.readNode(origin); err != nil {
			return err
		}
	}
	c.cached, c.byEnds = make([]cachedPort, 0, min(int(ports), c.ports)), make(map[cableKey]*Port, min(int(ports), c.ports))
	for range ports {
		if err := c.readPort(); err != nil {
			return err
		}
	}
	for _, node := range c.labelled {
		if err := c.readLabels(node); err != nil {
			return err
		}
	}
	if _, err := c.next(1); err == nil {
		return errors.New("the cache goes on after its last port")
	}
	if c.topology.Origin == nil {
		return fmt.Errorf("the cache lacks the port of node %v where discovery began", origin)
	}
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
		c.topology.Origin = node.Port(info.LocalPort())
		if node.IsSwitch() {
			c.topology.Origin = &node.Ports[0]
		}
	}
	if string(switchInfo[extensionOffset:fdr10Offset]) != extensionMark {
		c.topology.lacks |= fdr10 | exactNames
	} else {
		c.topology.lacks |= omissions(switchInfo[omissionsOffset])
		if switchInfo[labelledOffset] != 0 {
			c.labelled = append(c.labelled, node)
		}
		if switchInfo[unnamedOffset] != 0 {
			c.unnamed = append(c.unnamed, node)
		}
		for i := range node.Ports {
			if fdr10Bit(uint8(i)).Get(switchInfo) != 0 {
				c.runsFDR10[&node.Ports[i]] = true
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
	cached.port = c.topology.Port(place)
	switch {
	case cached.port == nil:
		return fmt.Errorf("port %v belongs to no node in the cache", place)
	case key.number != 0 && len(c.cached) == c.ports:
		return errors.New("the cache has more ports than its nodes do")
	}
	cached.port.GUID = key.guid
	if linked := r.uint8() != 0; linked && key.number != 0 {
		cached.ends = cableKey{key, r.key()}
		c.byEnds[cached.ends] = cached.port
	}
	if key.number == 0 {
		cached.port.setInfo(&cached.info)
	} else {
		c.cached = append(c.cached, cached)
	}
	return nil
}

func (c *cacheReader) readLabels(node *Node) error {
	for i := 1; i < len(node.Ports); i++ {
		length, err := c.next(1)
		if err != nil {
			return err
		}
		label, err := c.next(int(length.uint8()))
		if err != nil {
			return err
		}
		node.Ports[i].setLabel(string(label))
	}
	return nil
}

// joinPorts decodes the ports and connects their cables. It runs last, because a
// switch's port 0 says how to decode its other ports.
func (c *cacheReader) joinPorts() error {
	for i := range c.cached {
		cached := &c.cached[i]
		port := cached.port
		if port.Node.Ports[0].State == 0 { // a switch whose port 0 went unread
			port.Capabilities = cached.info.Capabilities()
		}
		port.setInfo(&cached.info)
		if c.runsFDR10[port] {
			port.Link.Speed = mad.FDR10
		}
		// ibnetdiscover leaves out a port that stopped answering, and keeps the cable to it.
		port.Peer = c.byEnds[cableKey{cached.ends[1], cached.ends[0]}]
	}
	for port := range c.topology.LinkedPorts() {
		if port.Peer.Peer != port || port.Peer == port {
			return fmt.Errorf("the cable in port %v does not lead back to it", port.Place())
		}
	}
	return nil
}
