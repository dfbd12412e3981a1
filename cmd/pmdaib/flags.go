package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pmdaib/internal/cli/period"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/hostlist"
)

// duration is a flag that takes a length of time as the config does. It is 0 only if it has no default and was not given.
type duration time.Duration

func durationVar(flags *pflag.FlagSet, length *time.Duration, name, usage string) {
	flags.Var((*duration)(length), name, usage)
}

func (d *duration) Set(text string) error {
	length, err := config.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || length <= 0 {
		return errors.New("want a number above zero and a unit, such as 30s, 2h or 3d")
	}
	*d = duration(length)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return finding.Span(time.Duration(*d))
}

func (*duration) Type() string { return "duration" }

// nodesFlag is --nodes, which may be repeated.
type nodesFlag []string

func (n *nodesFlag) addTo(flags *pflag.FlagSet, usage string) {
	flags.StringArrayVar((*[]string)(n), "nodes", nil, usage+" (a Slurm `hostlist`)")
}

// words returns the terms of every list, which are fit for [config.ParseTargets].
func (n nodesFlag) words() (words []string, _ error) {
	for _, list := range n {
		terms := hostlist.Split(list)
		switch {
		case len(terms) == 0:
			return nil, errors.New("--nodes names no host")
		case strings.ContainsAny(list[:1], `"'`): // Quotes keep a name with spaces in one piece.
			terms = []string{list}
		}
		words = append(words, terms...)
	}
	if _, err := config.ParseTargets(words); err != nil {
		return nil, fmt.Errorf("--nodes: %w", err)
	}
	return words, nil
}

// periodFlags are --since and --until.
type periodFlags struct{ since, until string }

func (p *periodFlags) addTo(flags *pflag.FlagSet, usage string) {
	flags.StringVar(&p.since, "since", "", usage+" since this `time`")
	flags.StringVar(&p.until, "until", "", "and up to this `time`")
}

func (p periodFlags) parse() (since, until time.Time, err error) {
	return period.Parse(p.since, p.until, time.Now())
}

func namesOf(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// newFlagGroup returns a set for flags that a subcommand takes or refuses together.
func newFlagGroup() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	return flags
}

// refuse fails if any of some flags was given.
func refuse(command *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if command.Flags().Changed(name) {
			return fmt.Errorf("--%s %s", name, why)
		}
	}
	return nil
}
