package main

import (
	"github.com/spf13/cobra"

	"pmdaib/internal/daemon"
	"pmdaib/internal/metrics"
)

func newDaemonCommand() *cobra.Command {
	var (
		options     daemon.Options
		writeConfig bool
	)
	command := &cobra.Command{
		Use:   "pmdaib",
		Short: "InfiniBand agent for Performance Co-Pilot",
		Long: "With no subcommand, pmdaib is the agent that pmcd starts once Install has registered it.\n" +
			"It reads its config again on SIGHUP.",
		Args:                       noArguments,
		SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, _ []string) error {
			if writeConfig {
				return daemon.WriteConfig(options, command.OutOrStdout())
			}
			return daemon.Run(command.Context(), options)
		},
	}
	flags := command.Flags()
	flags.BoolP("help", "?", false, "show this help") // the stock agent's letter; pflag also takes -h
	flags.StringVarP(&options.ConfigPath, "config", "c", "", "read the config from this `file` (default $PCP_PMDAS_DIR/infiniband/config)")
	flags.Uint32VarP(&options.Domain, "domain", "d", metrics.DefaultDomain, "PCP domain `number`")
	flags.StringVarP(&options.LogPath, "log", "l", "", "log to this `file`, or to standard error for - (default $PCP_LOG_DIR/pmcd/infiniband.log)")
	flags.StringVarP(&options.Debug, "debug", "D", "", "log in more detail; any of PCP's debug `options` will do")
	flags.BoolVarP(&writeConfig, "write-config", "w", false, "write a config that names the local ports, and exit")
	flags.StringVar(&options.Ibsim, "ibsim", "", "attach to the simulator with this socket `name`, at the node in SIM_HOST")
	return command
}
