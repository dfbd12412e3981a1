package local

import (
	"context"
	"slices"
	"sync"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/read"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// sighting is a port as this check finds it.
type sighting struct {
	port *host.Port
	// checked is false for a port that is listed only to show that its adapter is there.
	checked  bool
	state    mad.PortState // 0 if the kernel does not give it
	physical mad.PhysicalState
	link     mad.Link
	// best is what both ends have enabled, or zero.
	best mad.Link
	// planes is nil unless the port has several.
	planes host.PlaneRates
	// ends and readings are by side, and zero where nothing is known.
	ends     [2]finding.End
	readings [2]*reading
	// full holds, by side, the counters that are stuck at their maximum.
	full [2]mad.CounterSet
	// fullBlocks names, by side, the counters of uncorrectable FEC blocks that are.
	fullBlocks [2][]string
	// probe is nil unless the port takes MADs. addresses are by side, and lack a far end that is not known.
	probe     *read.Probe
	addresses []read.Address
	// obstacle is why the far end could not be asked, or nil.
	obstacle error
}

// up does not ask for Active, which only a subnet manager can bring about.
// Without one, a virtual function even stays Down on a trained link.
func (s *sighting) up() bool { return s.state > mad.StateDown || s.physical == mad.PhysicalLinkUp }

// inspection is every port of the devices that are wanted, and the means to read them again.
type inspection struct {
	source *attach.Source
	conns  []*attach.Conn
	found  []*sighting
}

func (c *checker) survey(ctx context.Context) (*inspection, error) {
	source := attach.NewSource(attach.Options{Ibsim: c.Ibsim, Include: c.config.WantsDevice, Client: c.clientOptions(), PKeyIndex: c.PKeyIndex})
	devices, err := source.Devices()
	if err != nil {
		source.Close()
		return nil, err
	}
	seen := &inspection{source: source, found: c.listPorts(devices)}
	readStatus(source, seen.found)

	active := slices.DeleteFunc(slices.Clone(seen.found), func(s *sighting) bool { return s.state != mad.StateActive })
	var asking sync.WaitGroup
	for _, s := range active {
		conn, err := c.open(source, s.port)
		if err != nil {
			s.obstacle = err
			continue
		}
		seen.conns = append(seen.conns, conn)
		asking.Go(func() { s.ask(ctx, conn) })
	}
	asking.Wait()
	seen.readSysfsCounters(active)
	return seen, nil
}

func (i *inspection) close() {
	for _, s := range i.found {
		if s.probe != nil {
			s.probe.Close()
		}
	}
	for _, conn := range i.conns {
		conn.Close()
	}
	i.source.Close()
}

func (c *checker) listPorts(devices []*host.Device) (found []*sighting) {
	hasPhysical := false
	for _, device := range devices {
		for _, p := range device.Ports {
			found = append(found, &sighting{port: p})
			hasPhysical = hasPhysical || p.Kind == host.InfiniBand
		}
	}
	for _, s := range found {
		// Virtual functions come and go on their host, but they are all that a guest has.
		kind := s.port.Kind
		s.checked = c.wantsPort(s.port.Device.Name, s.port.Number) &&
			(kind == host.InfiniBand || kind == host.OmniPath || kind == host.VirtualFunction && !hasPhysical || s.port.LinkLayer == "")
	}
	return found
}

func readStatus(source *attach.Source, found []*sighting) {
	// A port whose link layer cannot be read may be Ethernet, so its state must not count.
	found = slices.DeleteFunc(slices.Clone(found), func(s *sighting) bool { return !s.checked || s.port.LinkLayer == "" })
	for _, s := range found {
		p := s.port
		for _, value := range []interface{ Want() }{p.State, p.PhysicalState, p.Link, p.Device.NodeGUID, p.Device.Description} {
			value.Want()
		}
		p.WantPlanes()
	}
	source.Read()
	for _, s := range found {
		p := s.port
		s.state, _ = p.State.Get()
		s.physical, _ = p.PhysicalState.Get()
		if link, ok := p.Link.Get(); ok && s.up() {
			s.link, s.planes = link, p.PlaneRates()
		}
		guid, _ := p.Device.NodeGUID.Get()
		name, named := p.Device.Description.Get()
		if !named {
			name = p.Device.Name
		}
		s.ends[near] = finding.End{GUID: guid, Port: p.Number, Name: safetext.Terminal(name), Role: fabric.CA}
	}
}

// readSysfsCounters stands in for MADs on the ports that they have not read.
func (i *inspection) readSysfsCounters(ports []*sighting) {
	ports = slices.DeleteFunc(ports, func(s *sighting) bool { return s.readings[near] != nil })
	for _, s := range ports {
		for counter := range wantedCounters.All() {
			s.port.Counter(counter).Want()
		}
	}
	i.source.Read()
	for _, s := range ports {
		r := &reading{Sysfs: true, Counts: map[string]uint64{}}
		for counter := range wantedCounters.All() {
			if value, ok := s.port.Counter(counter).Get(); ok {
				s.take(near, r, counter, value.Value, value.Saturated)
			}
		}
		if len(r.Counts) > 0 {
			s.readings[near] = r
		}
	}
}

// take keeps a full counter too, since its rise to the top is a lower bound.
func (s *sighting) take(end side, r *reading, counter mad.Counter, value uint64, full bool) {
	// Some firmware fills a wide counter with ones, and no true count comes near that.
	const implausible = 1 << 63
	if value < implausible {
		r.Counts[counter.String()] = value
	}
	if full && counter != mad.RcvPkts {
		s.full[end] |= mad.SetOf(counter)
	}
}
