package main

import (
	"errors"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/demo"
)

func newDemoCommand() *cobra.Command {
	var options demo.Options
	command := &cobra.Command{
		Use:   "demo",
		Short: "Show the agent at work on a simulated fabric",
		Long: `Run the agent on a simulated fabric under a private pmcd, and show it with PCP's
own tools. It needs PCP, but neither InfiniBand nor root, and does not touch an
installed agent.`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Duration <= 0 {
				return errors.New("--duration must be more than zero; --keep runs the demo until Ctrl-C")
			}
			// A closed terminal or pipe must not skip the clean-up.
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return demo.Run(ctx, options, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.DurationVar(&options.Duration, "duration", 12*time.Second, "show live rates for about this `time`")
	flags.BoolVar(&options.Keep, "keep", false, "afterwards keep running until Ctrl-C, and say how to reach the agent")
	return command
}
