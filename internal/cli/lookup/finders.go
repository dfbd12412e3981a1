package lookup

import (
	"context"
	"errors"
	"fmt"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/fe"
	"pmdaib/mad"
)

// AtCollector asks a collector, which sends nothing to the fabric. image, unless
// it is nil, is the one whose LIDs are wanted.
func AtCollector(client *fe.Client, image *fe.ImageID) Finder {
	return func(ctx context.Context, name string) ([]fabric.Address, error) {
		request := fe.AddressRequest{Name: fe.NameOf(name)}
		if len(name) > len(request.Name) {
			return nil, fmt.Errorf("a collector takes names of up to %d bytes", len(request.Name))
		}
		if image != nil {
			request.Image, request.InImage = *image, true
		}
		records, err := fe.Addresses.Table(ctx, client, request)
		if refusal, refused := errors.AsType[*fe.Refusal](err); refused && (!client.Native() || refusal.Status.Unsupported()) {
			return nil, errors.New("this server cannot find nodes by name; give a LID")
		}
		found := make([]fabric.Address, len(records))
		for n, r := range records {
			found[n] = fabric.Address{Node: r.Node, Name: r.Name.String(), LID: r.LID, Port: r.Port}
		}
		return found, err
	}
}

// OnFabric asks the subnet administrator for one table, and discovers the fabric
// only if that fails. namesPath is the node name map, or "" for the site's. It
// reads and sends nothing until it is called.
func OnFabric(client *mad.Client, namesPath string) Finder {
	if namesPath == "" {
		namesPath = config.DefaultNodeNameMap
	}
	return func(ctx context.Context, name string) ([]fabric.Address, error) {
		names, err := (&config.Config{NodeNameMap: namesPath}).LoadNames()
		if err != nil {
			return nil, err
		}
		table, saErr := client.Do(ctx, mad.SAGetTable(mad.AttrNodeRecord, 0, nil))
		switch {
		case saErr == nil:
			return inNodeRecords(table, name, names), nil
		case ctx.Err() != nil || client.Keyring().VariesByPort(mad.ClassSMP): // A discovery would only ask the SA again.
			return nil, fmt.Errorf("asking the subnet administrator: %w", saErr)
		}
		topology, err := fabric.Discover(ctx, client, fabric.Options{})
		if err != nil {
			return nil, fmt.Errorf("asking the subnet administrator: %w; and discovering the fabric: %w", saErr, err)
		}
		return topology.AddressesOf(name, names), nil
	}
}

func inNodeRecords(table *mad.Reply, word string, names fabric.Names) []fabric.Address {
	var found []fabric.Address
	for data := range table.Records(mad.NodeRecordSize) {
		record := (*mad.NodeRecord)(data)
		node := fabric.Node{GUID: record.Info().GUID(), Description: record.Description()}
		address := fabric.Address{Node: node.GUID, Name: names.Of(&node), LID: record.LID()}
		if record.Info().Type() != mad.NodeSwitch {
			address.Port = record.Info().LocalPort()
		}
		if fabric.IsCalled(word, address.Name, node.Description) {
			found = append(found, address)
		}
	}
	return found
}
