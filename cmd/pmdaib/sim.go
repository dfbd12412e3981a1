package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/sim"
	simulator "pmdaib/internal/sim"
	"pmdaib/internal/sim/console"
)

func newSimCommand() *cobra.Command {
	var options sim.Options
	command := &cobra.Command{
		Use:   "sim [flags] [TOPOLOGY]",
		Short: "Serve a simulated fabric, for trying things without InfiniBand",
		Long: `Serve a simulated fabric with flowing traffic until interrupted. TOPOLOGY is a
report or cache from ibnetdiscover or discover, or an ibsim net file. Without it
or --nodes, the fabric is a small one with three generations of hardware.

Other pmdaib commands attach with --ibsim, and infiniband-diags through ibsim's
libumad2sim. Lines on standard input change the fabric; help lists them.`,
		Example: `  pmdaib sim --plant
  pmdaib sim --ibsim big --nodes 48000 --loss 1%
  pmdaib sim --ibsim copy good.topo`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.Generate = command.Flags().Changed("nodes")
			switch {
			case len(args) > 0 && (options.Generate || options.Irregular):
				return errors.New("give a topology file or --nodes, not both")
			case options.Irregular && !options.Generate:
				return errors.New("--irregular needs --nodes")
			case len(args) > 0 && args[0] == "":
				return errors.New("the topology file's name is empty")
			case len(args) > 0:
				options.TopologyPath = args[0]
			}
			return sim.Run(command.Context(), options, command.InOrStdin(), command.OutOrStdout(), warner(command))
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Socket, "ibsim", "sim", "serve under this socket `name`")
	flags.IntVar(&options.Nodes, "nodes", 0, fmt.Sprintf("generate a fat tree with this `number` of nodes, switches included, up to %d", simulator.MaxNodes))
	flags.BoolVar(&options.Irregular, "irregular", false, "with --nodes, generate a random mesh of mixed hardware instead")
	flags.StringVar(&options.RoundTrip, "round-trip", "200us", "the `time` that each reply takes")
	flags.StringVar(&options.Load, "load", "20%", "mean traffic, as a `percentage` of each link's rate")
	flags.StringVar(&options.Loss, "loss", "0%", "`percentage` of queries that go unanswered")
	flags.StringVar(&options.Model, "model", sim.ModelBySpeed, "device `model` of every node: "+sim.ModelBySpeed+", "+console.ModelNames())
	flags.BoolVar(&options.Plant, "plant", false, "plant a hot link, a bad cable and a congested port")
	flags.StringVar(&options.ReplayPath, "replay", "", "answer vendor MADs as the devices in this `file` from check --capture did")
	flags.Uint64Var(&options.Seed, "seed", 1, "`number` that decides every random choice")
	return command
}
