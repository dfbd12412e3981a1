package main

import "github.com/spf13/cobra"

func newDaemonCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pmdaib",
		Short: "InfiniBand agent for Performance Co-Pilot",
	}
}
