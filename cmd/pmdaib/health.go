package main

import (
	"errors"

	"github.com/spf13/cobra"

	"pmdaib/internal/finding"
)

type healthFlags struct {
	attach attachFlags
	local  localFlags
	json   bool
}

func newHealthCommand() *cobra.Command {
	var h healthFlags
	command := &cobra.Command{
		Use:   "health",
		Short: "Say what is wrong",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if h.local.on {
				return h.local.run(command, &h.attach, h.json)
			}
			return exitError{status: int(finding.Unknown), cause: errors.New("give --local")}
		},
	}
	command.Flags().BoolVar(&h.json, "json", false, "print JSON")
	command.Flags().String("config", "", "take the settings from this config `file`")
	h.local.addTo(command.Flags())
	h.attach.addLong(command.Flags())
	return command
}
