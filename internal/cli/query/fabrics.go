package query

import (
	"context"

	"pmdaib/internal/serve/fe"
)

// EachFabric connects, and directs the client to each of the collector's fabrics in turn, unless the target names one.
func (t Target) EachFabric(ctx context.Context, ask func(*fe.Client) error) error {
	client, err := t.Dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	// The question comes first, since its error says more of a server that is no collector.
	if err := ask(client); err != nil || t.Fabric != "" {
		return err
	}
	names, err := client.Fabrics(ctx)
	if err != nil {
		return err
	}
	for _, name := range names[min(1, len(names)):] {
		if err := client.UseFabric(ctx, name); err != nil {
			return err
		}
		if err := ask(client); err != nil {
			return err
		}
	}
	return nil
}
