package main

import (
	"errors"

	"github.com/spf13/cobra"

	"pmdaib/internal/finding"
)

type healthFlags struct {
	attach attachFlags
	json   bool
}

func newHealthCommand() *cobra.Command {
	var h healthFlags
	command := &cobra.Command{
		Use:   "health",
		Short: "Say what is wrong",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			return exitError{status: int(finding.Unknown), cause: errors.New("give --local")}
		},
	}
	command.Flags().BoolVar(&h.json, "json", false, "print JSON")
	h.attach.addLong(command.Flags())
	return command
}
