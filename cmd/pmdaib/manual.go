package main

import (
	"io"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/manual"
)

func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual",
		Short:  "Print the manual page in roff, for packaging",
		Hidden: true,
		Args:   noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(command.OutOrStdout(), manual.Page(command.Root()))
			return err
		},
	}
}
