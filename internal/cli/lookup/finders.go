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

// OnFabric finds names in a [Directory] of its own.
func OnFabric(client *mad.Client, nameMap config.NameMap) Finder {
	return (&Directory{Client: client, NameMap: nameMap}).Find
}
