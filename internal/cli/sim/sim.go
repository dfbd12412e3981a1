// Package sim is `pmdaib sim`: it builds a simulated fabric, and serves it on
// ibsim's sockets with a console beside it.
package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"

	"pmdaib/internal/capture"
	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/fabric"
	simulator "pmdaib/internal/sim"
	"pmdaib/internal/sim/console"
	"pmdaib/internal/text/safetext"
)

// ModelBySpeed gives each node the device model that suits its links.
const ModelBySpeed = "by-speed"

// Options describe a fabric. With no TopologyPath and without Generate, it is
// the small built-in one.
type Options struct {
	// Socket is the name under which the fabric is served.
	Socket       string
	TopologyPath string
	// Generate makes a fat tree of so many Nodes, or a random mesh if Irregular is set.
	Generate, Irregular bool
	Nodes               int
	// These hold what the user typed, in the console's notation.
	RoundTrip, Load, Loss, Model string
	// Plant adds a hot link, a bad cable and a congested port.
	Plant bool
	// ReplayPath is a capture. Alone it gives the fabric too.
	ReplayPath string
	Seed       uint64
}

// Run serves the fabric until ctx ends or the console, which reads from in, quits.
func Run(ctx context.Context, options Options, in io.Reader, out io.Writer, warn func(message string)) error {
	simulated, err := options.build()
	if err != nil {
		return err
	}
	if err := options.tune(simulated); err != nil {
		return err
	}
	if options.Plant {
		planted, err := simulated.Plant(options.Seed)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Planted a hot link at %s, a bad cable at %s and congestion at %s.\n",
			portName(planted.Hot), portName(planted.Bad), portName(planted.Congested))
	}
	server, err := ibsim.Listen(options.Socket, simulated)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Simulating %d nodes and %d cables. Attach with --ibsim %s, at %s unless SIM_HOST says otherwise.\n",
		len(simulated.Nodes()), len(simulated.LinkedPorts())/2, options.Socket, portName(simulated.Origin()))

	// A background job that reads its terminal would be stopped. With the signal
	// ignored the read fails instead, and only the console ends.
	signal.Ignore(syscall.SIGTTIN)
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	// Nothing can interrupt the console's read, so this goroutine may last as long as the process.
	go func() {
		switch err := console.Run(simulated, in, out); {
		case errors.Is(err, console.ErrQuit):
			quit()
		case err != nil && !errors.Is(err, syscall.EIO):
			warn("the console is closed: " + err.Error())
		}
	}()
	<-ctx.Done()
	return server.Close()
}

func (o Options) build() (*simulator.Fabric, error) {
	if o.ReplayPath == "" {
		return o.shape()
	}
	devices, err := capture.Load(o.ReplayPath)
	if err != nil {
		return nil, err
	}
	if o.TopologyPath == "" && !o.Generate {
		return simulator.FromCapture(devices), nil
	}
	simulated, err := o.shape()
	if err == nil && simulated.Replay(devices) == 0 {
		return nil, fmt.Errorf("the fabric has none of the models in %s; give --replay alone", o.ReplayPath)
	}
	return simulated, err
}

func (o Options) shape() (*simulator.Fabric, error) {
	switch {
	case o.TopologyPath != "":
		topology, err := fabric.Load(o.TopologyPath)
		if err != nil {
			return nil, err
		}
		return simulator.New(topology), nil
	case o.Generate && o.Irregular:
		return simulator.Irregular(o.Nodes, o.Seed)
	case o.Generate:
		return simulator.FatTree(o.Nodes)
	}
	return simulator.Small(), nil
}

func (o Options) tune(simulated *simulator.Fabric) error {
	roundTrip, err := console.ParseDelay(o.RoundTrip)
	if err != nil {
		return fmt.Errorf("--round-trip: %w", err)
	}
	load, err := console.ParsePercent(o.Load)
	if err != nil {
		return fmt.Errorf("--load: %w", err)
	}
	loss, err := console.ParsePercent(o.Loss)
	if err != nil {
		return fmt.Errorf("--loss: %w", err)
	}
	if strings.EqualFold(o.Model, ModelBySpeed) {
		simulated.SetModelsBySpeed()
	} else {
		model, err := console.ParseModel(o.Model)
		if err != nil {
			return fmt.Errorf("--model: %w", err)
		}
		simulated.SetModel(model)
	}
	simulated.SetRoundTrip(roundTrip)
	simulated.SetVariedLoad(load, o.Seed)
	simulated.SetFaults(simulator.Faults{Loss: loss, Seed: o.Seed})
	return nil
}

func portName(port *simulator.Port) string { return safetext.Terminal(port.String()) }
