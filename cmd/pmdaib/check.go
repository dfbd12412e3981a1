package main

import (
	"errors"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/check"
)

func newCheckCommand() *cobra.Command {
	var options check.Options
	command := &cobra.Command{
		Use:   "check",
		Short: "Say what the agent reads here, and what is in its way",
		Long: `Validate the config and the files that it names, try each local and configured
port as the agent would, and ask pmcd whether the agent runs. Each problem comes
with its fix. Nothing is changed, and no counter is cleared. Run it as root, as
the agent runs. The exit status is 1 if there is a problem.

With --capture, save what one device of each model says of its cables, bit errors
and health, as raw replies that pmdaib sim --replay can serve again.`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("capture") && options.CapturePath == "" {
				return errors.New("--capture needs the name of a file")
			}
			problems, err := check.Run(command.Context(), options, command.OutOrStdout())
			if err == nil && problems > 0 {
				return exitError{status: 1}
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVarP(&options.ConfigPath, "config", "c", "", "check this config `file` (default: that of the registered agent)")
	flags.StringVar(&options.Ibsim, "ibsim", "", "attach to the simulator with this socket `name`, at the node in SIM_HOST (default: that of the registered agent)")
	flags.StringVar(&options.CapturePath, "capture", "", "save the raw replies of one device of each model in this `file`, without keys")
	return command
}
