package lookup

import (
	"context"
	"fmt"
	"sync"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/progress"
	"pmdaib/mad"
)

// Directory asks the subnet administrator for one table, and discovers the fabric
// only if that fails. It reads and sends nothing until it is used, and then only once.
type Directory struct {
	Client  *mad.Client
	NameMap config.NameMap
	// Topology is set once the fabric has had to be discovered.
	Topology *fabric.Topology

	names   func() (fabric.Names, error)
	entries []entry
}

type entry struct {
	fabric.Address
	description string
	portGUID    mad.GUID
}

// Names returns the node name map.
func (d *Directory) Names() (fabric.Names, error) {
	if d.names == nil {
		d.names = sync.OnceValues(d.NameMap.Load)
	}
	return d.names()
}

// Find is a [Finder].
func (d *Directory) Find(ctx context.Context, name string) ([]fabric.Address, error) {
	return d.where(ctx, func(e entry) bool { return fabric.IsCalled(name, e.Name, e.description) })
}

// FindGUID returns the address of the port with a GUID, or else those of the node with it.
// Many adapters have the GUID of their first port.
func (d *Directory) FindGUID(ctx context.Context, guid mad.GUID) ([]fabric.Address, error) {
	found, err := d.where(ctx, func(e entry) bool { return e.portGUID == guid })
	if len(found) > 0 || err != nil {
		return found, err
	}
	return d.where(ctx, func(e entry) bool { return e.Node == guid })
}

func (d *Directory) where(ctx context.Context, matches func(entry) bool) (found []fabric.Address, _ error) {
	if d.entries == nil {
		if err := d.load(ctx); err != nil {
			return nil, err
		}
	}
	for _, e := range d.entries {
		if matches(e) {
			found = append(found, e.Address)
		}
	}
	return found, nil
}

func (d *Directory) load(ctx context.Context) error {
	names, err := d.Names()
	if err != nil {
		return err
	}
	add := func(node *fabric.Node, portGUID mad.GUID, lid mad.LID, port uint8) {
		if node.IsSwitch() {
			port = 0
		}
		d.entries = append(d.entries, entry{fabric.Address{Node: node.GUID, Name: names.Of(node), LID: lid, Port: port}, node.Description, portGUID})
	}
	defer progress.Begin(ctx, "looking up the name").End()
	table, saErr := d.Client.Do(ctx, mad.SAGetTable(mad.AttrNodeRecord, 0, nil))
	switch {
	case saErr == nil:
		for data := range table.Records(mad.NodeRecordSize) {
			record := (*mad.NodeRecord)(data)
			info := record.Info()
			add(&fabric.Node{GUID: info.GUID(), Description: record.Description(), Type: info.Type()}, info.PortGUID(), record.LID(), info.LocalPort())
		}
		return nil
	case ctx.Err() != nil || d.Client.Keyring().VariesByPort(mad.ClassSMP): // A discovery would only ask the SA again.
		return fmt.Errorf("asking the subnet administrator: %w", saErr)
	}
	d.Topology, err = fabric.Discover(ctx, d.Client, fabric.Options{})
	if err != nil {
		return fmt.Errorf("asking the subnet administrator: %w; and discovering the fabric: %w", saErr, err)
	}
	for port := range d.Topology.AddressedPorts() {
		add(port.Node, port.GUID, port.LID, port.Number)
	}
	return nil
}
