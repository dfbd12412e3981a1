package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pmdaib/internal/finding"
)

// localFlags are those of `pmdaib health --local`.
type localFlags struct {
	on bool
}

func (l *localFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVar(&l.on, "local", false, "check this host's own links, without the agent")
}

func (l *localFlags) run(_ *cobra.Command, _ *attachFlags, _ bool) error {
	return exitError{status: int(finding.Unknown), cause: errors.New("no port was checked")}
}
