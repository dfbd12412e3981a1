package sa

import (
	"context"
	"fmt"
	"strings"

	"pmdaib/internal/cli/cables"
	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/serve/fe"
)

// AskServer puts a question, given as to [Prepare], to a collector or a Fabric
// Executive. The first is asked in InfiniBand's format. The second is asked in
// Omni-Path's, unless asInfiniBand is set.
func AskServer(ctx context.Context, client *fe.Client, outputType string, options map[string]string, asInfiniBand bool) (*Result, error) {
	isExecutive, err := client.IsExecutive(ctx)
	if err != nil {
		return nil, err
	}
	d := omniPath
	switch {
	case !isExecutive:
		d = infiniBand
	case asInfiniBand || namesSubscriberPort(outputType, options):
		d = omniPathAsInfiniBand
	}
	query, err := d.prepare(outputType, options)
	if err != nil {
		return nil, err
	}
	if query.output.fromNodes {
		return nil, fmt.Errorf("on InfiniBand, %s is read from the nodes and not through a collector; "+
			"run it on a host of the fabric, without -I, -a, -h or --fabric", query.output.name)
	}
	query.Cables = func(ctx context.Context, words []string) (*cables.Inventory, error) {
		return cables.Ask(ctx, client, words)
	}
	if err := query.LookUpName(ctx, lookup.AtCollector(client, nil)); err != nil {
		return nil, err
	}
	return query.run(ctx, &session{source: client, omniPath: fe.OmniPathSA{Client: client}})
}

// namesSubscriberPort reports a query that only InfiniBand's format can put, as
// Omni-Path's knows a subscriber by its LID.
func namesSubscriberPort(outputType string, options map[string]string) bool {
	_, byGUID := options["portguid"]
	_, byGID := options["portgid"]
	return strings.EqualFold(outputType, "inform") && (byGUID || byGID)
}
