// Package sa asks a subnet administrator for its records, by the output types
// and filters of opafequery, and prints them as text, CSV or JSON. [AskServer]
// goes through a collector or Omni-Path's Fabric Executive. From a local port:
//
//	query, err := sa.Prepare("node", map[string]string{"type": "sw"})
//	_, local := conn.Subnet.Address()
//	result, err := query.Run(ctx, conn, sa.NewGID(local.Prefix, local.GUID))
//	err = result.WriteText(os.Stdout)
package sa

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pmdaib/internal/cli/lookup"
	"pmdaib/mad"
)

// Source carries requests to a subnet administrator. A [mad.Client] is one.
//
// Requests are of [mad.ClassSA] with LID 0, but for the types that are read
// from the nodes themselves. A reply must hold its Request, its Data and, for a
// table, its Stride. A refusal is a [mad.Status], and a table that may be
// incomplete is [mad.ErrTruncated].
type Source interface {
	Do(ctx context.Context, request mad.Request) (*mad.Reply, error)
}

// ErrNotOffered means that this SA does not serve a type of record.
var ErrNotOffered = errors.New("the subnet administrator does not offer these records")

// Query is a question whose output type and options are known to fit together.
type Query struct {
	// Cables is needed for cableinfo on InfiniBand.
	Cables CableReader

	dialect dialect
	output  output
	filters []filter
	key     mad.Key
	from    GID // zero unless the user names the source of paths
}

// Prepare checks a question for an InfiniBand fabric without sending anything.
// The output type may be in any letter case. Options are keyed by the names in
// [Options], and hold the text that the user typed.
func Prepare(outputType string, options map[string]string) (*Query, error) {
	return infiniBand.prepare(outputType, options)
}

func (d dialect) prepare(outputType string, options map[string]string) (*Query, error) {
	output, err := d.findOutput(outputType)
	if err != nil {
		return nil, err
	}
	query := &Query{dialect: d, output: output}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if err := query.addOption(name, options[name]); err != nil {
			return nil, err
		}
	}
	if output.record.attribute == attrTraceRecord && !query.fixes(byDestinationGID|byDestinationLID) {
		return nil, errors.New("trace needs a destination: give --lid, --portguid, --portgid, --guidpair or --gidpair")
	}
	return query, nil
}

// LookUpName finds the LID of a node that an option gives by name, if one does.
// Call it before [Query.Run].
func (q *Query) LookUpName(ctx context.Context, find lookup.Finder) error {
	for i, f := range q.filters {
		if f.node == "" {
			continue
		}
		address, err := find.One(ctx, f.node, 0)
		if err != nil {
			return fmt.Errorf("--%s: %w", f.option, err)
		}
		q.filters[i].value = value{number: uint64(address.LID)}
	}
	return nil
}

// Run asks the SA. Paths start at local unless an option says otherwise; it is
// zero where there is no local port.
func (q *Query) Run(ctx context.Context, source Source, local GID) (*Result, error) {
	return q.run(ctx, &session{source: source, origin: local})
}

func (q *Query) run(ctx context.Context, s *session) (*Result, error) {
	s.Query, s.origin = q, cmp.Or(q.from, s.origin)
	answer := (*session).answer
	if q.output.answer != nil {
		answer = q.output.answer
	}
	result, err := answer(s, ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", q.output.name, err)
	}
	return result, nil
}

func (s *session) answer(ctx context.Context) (*Result, error) {
	fetch := (*session).matching
	if s.output.derive != nil {
		fetch = s.output.derive
	}
	records, err := fetch(s, ctx)
	if err != nil {
		return nil, err
	}
	if !s.output.record.ordered {
		slices.SortFunc(records, bytes.Compare)
	}
	return resultOfRecords(s.output, distinct(records, s.output.distinctBy)), nil
}

// distinct keeps the first record with each value of key, if there is a key.
func distinct(records [][]byte, key mad.Field) [][]byte {
	if key.Width == 0 {
		return records
	}
	seen := make(map[uint64]bool, len(records))
	return slices.DeleteFunc(records, func(record []byte) bool {
		repeated := seen[key.Get(record)]
		seen[key.Get(record)] = true
		return repeated
	})
}

// Types returns opafequery's SA output types, some of which only Omni-Path has.
func Types() []string {
	var names []string
	for _, output := range omniPath.outputs() {
		names = append(names, output.name)
	}
	return names
}

// IsType reports whether name is one of [Types]. The vfinfo of the SA and the
// vfInfo of the performance administrator differ only in letter case, so a caller
// that serves both must look for an exact match among its own types first.
func IsType(name string) bool {
	return slices.ContainsFunc(Types(), func(known string) bool { return strings.EqualFold(known, name) })
}
