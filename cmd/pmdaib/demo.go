package main

import (
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/demo"
)

func newDemoCommand() *cobra.Command {
	options := demo.Options{Duration: 12 * time.Second}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Show the agent at work on a simulated fabric",
		Long: `Run the agent on a simulated fabric under a private pmcd, and show it with PCP's
own tools. It needs PCP, but neither InfiniBand nor root, and does not touch an
installed agent.`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			// A closed terminal or pipe must not skip the clean-up.
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return demo.Run(ctx, options, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	durationVar(flags, &options.Duration, "duration", "show live rates for about this `time`")
	flags.BoolVar(&options.Keep, "keep", false, "afterwards keep running until Ctrl-C, and say how to reach the agent")
	return command
}
