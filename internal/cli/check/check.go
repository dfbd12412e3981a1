// Package check says what the agent would read on this machine, and what is in
// its way. It uses the agent's own code for that, and changes nothing.
package check

import (
	"context"
	"io"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/pmda"
)

// Options are those of the agent to check.
type Options struct {
	// ConfigPath is "" for the config of the registered agent.
	ConfigPath string
	// Ibsim is "" for this machine's devices, or for the simulator of the registered agent if it has one.
	Ibsim string
	// CapturePath, if set, has the replies to vendor MADs saved there, in place of the checks of the devices and of pmcd.
	CapturePath string

	// open replaces [attach.Source.Open], for an adapter that no simulator can stand for.
	open func(*attach.Source, *host.Port) (*attach.Conn, error)
}

// checker is one run.
type checker struct {
	*report
	options Options
	config  *config.Config
	source  *attach.Source
	// hasKey says that SMPs bear an M_Key.
	hasKey   bool
	portKeys config.PortKeys
	// seemsSpare has each local port by name, and says whether its link is down with no problem reported.
	seemsSpare map[string]bool
}

// Run writes its findings as it makes them, and returns how many are problems.
func Run(ctx context.Context, options Options, out io.Writer) (problems int, err error) {
	if options.open == nil {
		options.open = (*attach.Source).Open
	}
	c := &checker{report: &report{out: out}, options: options, seemsSpare: map[string]bool{}}
	pcp, pcpErr := pmda.LoadConfig()
	var agent registration
	if pcpErr == nil {
		agent = findRegistration(pcp)
	}

	key := c.checkConfig(ctx, pcp, agent)
	if options.CapturePath != "" {
		c.capture(ctx, key, agent)
	} else {
		c.checkDevices(ctx, key, agent)
	}
	if ctx.Err() == nil && options.CapturePath == "" {
		c.checkPMCD(ctx, agent, pcpErr)
	}
	if err := ctx.Err(); err != nil {
		return c.problems, context.Cause(ctx)
	}
	c.summary()
	return c.problems, nil
}
