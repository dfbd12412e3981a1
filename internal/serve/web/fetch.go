package web

import (
	"context"
	"errors"

	"pmdaib/internal/serve/fe"
)

// Attribute is the query that a collector answers with a [Snapshot] in JSON.
const Attribute = fe.FirstVendorAttribute

// Fetch asks a collector for a snapshot, and returns its page.
func Fetch(ctx context.Context, client *fe.Client) ([]byte, error) {
	snapshot, err := client.Vendor(ctx, Attribute, nil)
	if _, refused := errors.AsType[*fe.Refusal](err); refused && !client.Native() {
		return nil, errors.New("only a pmdaib collector can give a report, and this server is something else")
	}
	if err != nil {
		return nil, err
	}
	return Page(snapshot)
}
