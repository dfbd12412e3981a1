// Package query is the client side of `pmdaib query`: it asks the agent or
// a Fabric Executive one performance query and lays out the answer.
package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
)

// Type is one output type.
type Type struct {
	Name, Summary string
	// needs and takes hold the letters of the options that must be given, and
	// of those that may.
	needs, takes string

	ask func(*session) error
}

// session is one query being asked.
type session struct {
	parameters
	rows.Document
	ctx    context.Context
	client *fe.Client
}

// Types lists the output types of a performance administrator.
func Types() []Type {
	return []Type{
		{"paclassPortInfo", "what the performance administrator can do", "", "", (*session).classInfo},
		{"pmConfig", "its history, thresholds and weights", "", "", (*session).settings},
		{"imageInfo", "when a sweep ran and what it found", "", "bO", (*session).imageInfo},
		{"groupList", "the groups of ports", "", "", (*session).groupList},
		{"groupInfo", "a group's traffic and scores", "", "gbO", (*session).groupInfo},
		{"groupConfig", "a group's ports", "", "gbO", (*session).groupConfig},
		{"focusPorts", "a group's busiest or worst links", "", "gcwrbO", (*session).focusPorts},
		{"portCounters", "one port's counters", "lN", "fUbO", (*session).portCounters},
		{"clrPortCounters", "restart one port's user-controlled counters", "lNe", "", (*session).clearPort},
		{"clrAllPortCounters", "restart those of every port", "", "e", (*session).clearAll},
		{"freezeImage", "keep an image for as long as its lease is renewed", "", "bO", (*session).freeze},
		{"renewImage", "renew the lease of a freeze", "b", "O", (*session).renew},
		{"releaseImage", "end a freeze", "b", "O", (*session).release},
		{"moveFreeze", "exchange a freeze for one of another image", "bF", "OM", (*session).moveFreeze},
		{"vfList", "the partitions, which stand in for virtual fabrics", "", "", (*session).vfList},
		{"vfInfo", "traffic and scores of a partition's ports", "V", "bO", (*session).vfInfo},
		{"vfConfig", "a partition's ports", "V", "bO", (*session).vfConfig},
		{"vfFocusPorts", "a partition's busiest or worst links", "V", "cwrbO", (*session).vfFocusPorts},
		{"vfPortCounters", "one port's data on a partition's service level", "VlN", "fUbO", (*session).vfPortCounters},
		{"clrVfPortCounters", "restart its user-controlled counters", "VlNe", "", (*session).clearVFPort},
	}
}

// Query is a question whose type and options are known to fit together.
type Query struct {
	kind Type
	parameters
}

// exampleOption returns the option that is meant by name. The examples in
// opafequery's manual use some letters that its list of options gives to other
// options, and both uses work here.
func (t Type) exampleOption(name string) string {
	switch t.Name + " " + name {
	case "portCounters desc":
		return "delta"
	case "portCounters select":
		return ImageNumber
	case "moveFreeze mcgid":
		return "moveImgNum"
	case "focusPorts delta":
		return "focus"
	}
	return name
}

// Prepare checks a question without sending anything. The options are keyed by
// the names in [Options], and hold the text that the user typed.
func (t Type) Prepare(typed map[string]string) (*Query, error) {
	q := &Query{kind: t}
	applies := func(option Option) bool { return strings.Contains(t.needs+t.takes, option.Shorthand) }
	options := slices.DeleteFunc(Options(), func(option Option) bool { return !applies(option) })
	given := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		meant := t.exampleOption(name)
		if _, both := typed[meant]; both {
			meant = name
		}
		if !slices.ContainsFunc(options, func(option Option) bool { return option.Name == meant }) {
			return nil, fmt.Errorf("--%s does not apply to %s, which takes %s", name, t.Name, cmp.Or(t.Synopsis(), "no option"))
		}
		given[meant] = typed[name]
	}
	for _, option := range options {
		value, isGiven := given[option.Name]
		if !isGiven && strings.Contains(t.needs, option.Shorthand) {
			return nil, fmt.Errorf("%s needs -%s (--%s)", t.Name, option.Shorthand, option.Name)
		}
		if !isGiven {
			value = cmp.Or(option.Default, "0")
		}
		if err := option.parse(&q.parameters, strings.TrimSpace(value)); err != nil {
			return nil, fmt.Errorf("--%s: %w", option.Name, err)
		}
	}
	return q, nil
}

// Synopsis lists the type's options, with brackets around those that may be left out.
func (t Type) Synopsis() string {
	var words []string
	for _, letter := range t.needs {
		words = append(words, "-"+string(letter))
	}
	for _, letter := range t.takes {
		words = append(words, "[-"+string(letter)+"]")
	}
	return strings.Join(words, " ")
}

// Run asks the question.
func (q *Query) Run(ctx context.Context, client *fe.Client) (*rows.Document, error) {
	s := &session{parameters: q.parameters, ctx: ctx, client: client}
	if s.Node != "" {
		address, err := lookup.AtCollector(client, &s.Image).One(ctx, s.Node, s.Port.Port)
		if err != nil {
			return nil, fmt.Errorf("--lid: %w", err)
		}
		s.Port.LID = uint32(address.LID)
	}
	if err := q.kind.ask(s); err != nil {
		return nil, err
	}
	return &s.Document, nil
}
