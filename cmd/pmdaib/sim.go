package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/sim/console"
	"pmdaib/internal/text/safetext"
)

const modelBySpeed = "by-speed"

type simFlags struct {
	socket, roundTrip, load, loss, model string
	nodes                                int
	irregular, plant                     bool
	seed                                 uint64
}

func newSimCommand() *cobra.Command {
	var s simFlags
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
			simulated, err := s.build(args, command.Flags().Changed("nodes"))
			if err != nil {
				return err
			}
			if err := s.tune(simulated, command.OutOrStdout()); err != nil {
				return err
			}
			return s.serve(command, simulated)
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.socket, "ibsim", "sim", "serve under this socket `name`")
	flags.IntVar(&s.nodes, "nodes", 0, fmt.Sprintf("generate a fat tree with this `number` of nodes, switches included, up to %d", sim.MaxNodes))
	flags.BoolVar(&s.irregular, "irregular", false, "with --nodes, generate a random mesh of mixed hardware instead")
	flags.StringVar(&s.roundTrip, "round-trip", "200us", "the `time` that each reply takes")
	flags.StringVar(&s.load, "load", "20%", "mean traffic, as a `percentage` of each link's rate")
	flags.StringVar(&s.loss, "loss", "0%", "`percentage` of queries that go unanswered")
	flags.StringVar(&s.model, "model", modelBySpeed, "device `model` of every node: "+modelBySpeed+", "+console.ModelNames())
	flags.BoolVar(&s.plant, "plant", false, "plant a hot link, a bad cable and a congested port")
	flags.Uint64Var(&s.seed, "seed", 1, "`number` that decides every random choice")
	return command
}

func (s *simFlags) build(args []string, sized bool) (*sim.Fabric, error) {
	switch {
	case len(args) > 0 && (sized || s.irregular):
		return nil, errors.New("give a topology file or --nodes, not both")
	case len(args) > 0:
		topology, err := fabric.Load(args[0])
		if err != nil {
			return nil, err
		}
		return sim.New(topology), nil
	case s.irregular && !sized:
		return nil, errors.New("--irregular needs --nodes")
	case s.irregular:
		return sim.Irregular(s.nodes, s.seed)
	case sized:
		return sim.FatTree(s.nodes)
	}
	return sim.Small(), nil
}

func (s *simFlags) tune(simulated *sim.Fabric, out io.Writer) error {
	roundTrip, err := console.ParseDelay(s.roundTrip)
	if err != nil {
		return fmt.Errorf("--round-trip: %w", err)
	}
	load, err := console.ParsePercent(s.load)
	if err != nil {
		return fmt.Errorf("--load: %w", err)
	}
	loss, err := console.ParsePercent(s.loss)
	if err != nil {
		return fmt.Errorf("--loss: %w", err)
	}
	if strings.EqualFold(s.model, modelBySpeed) {
		simulated.SetModelsBySpeed()
	} else {
		model, err := console.ParseModel(s.model)
		if err != nil {
			return fmt.Errorf("--model: %w", err)
		}
		simulated.SetModel(model)
	}
	simulated.SetRoundTrip(roundTrip)
	simulated.SetVariedLoad(load, s.seed)
	simulated.SetFaults(sim.Faults{Loss: loss, Seed: s.seed})
	if !s.plant {
		return nil
	}
	planted, err := simulated.Plant(s.seed)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Planted a hot link at %s, a bad cable at %s and congestion at %s.\n",
		simPortName(planted.Hot), simPortName(planted.Bad), simPortName(planted.Congested))
	return nil
}

func simPortName(port *sim.Port) string { return safetext.Terminal(port.String()) }

func (s *simFlags) serve(command *cobra.Command, simulated *sim.Fabric) error {
	server, err := ibsim.Listen(s.socket, simulated)
	if err != nil {
		return err
	}
	out := command.OutOrStdout()
	fmt.Fprintf(out, "Simulating %d nodes and %d cables. Attach with --ibsim %s, at %s unless SIM_HOST says otherwise.\n",
		len(simulated.Nodes()), len(simulated.LinkedPorts())/2, s.socket, simPortName(simulated.Origin()))

	// A background job that reads its terminal would be stopped. This way the
	// read fails, and only the console ends.
	signal.Ignore(syscall.SIGTTIN)
	ctx, quit := context.WithCancel(command.Context())
	defer quit()
	go func() { // nothing can interrupt its read, so it may end with the process
		switch err := console.Run(simulated, command.InOrStdin(), out); {
		case errors.Is(err, console.ErrQuit):
			quit()
		case err != nil && !errors.Is(err, syscall.EIO):
			command.PrintErrf("%s: the console is closed: %v\n", command.CommandPath(), err)
		}
	}()
	<-ctx.Done()
	return server.Close()
}
