package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pmdaib/internal/cli/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/text/hostlist"
	"pmdaib/pmda"
)

// defaultWait is how long a collector has to answer.
const defaultWait = time.Minute

// collectorFlags choose the collector to ask: by default, the local agent.
type collectorFlags struct {
	target   collector.Target
	hostName string
	// wait is 0 unless it was given.
	wait time.Duration
	// flags holds those that mean nothing without a collector.
	flags *pflag.FlagSet
}

// addTo defines the flags, and has --wait limit all of the command's run.
func (c *collectorFlags) addTo(command *cobra.Command) {
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if c.wait > 0 {
			ctx, cancel := withLimit(command.Context(), c.wait)
			defer cancel()
			command.SetContext(ctx)
		}
		return run(command, args)
	}
	to := command.Flags()
	to.Bool("help", false, "show this help") // leaves -h for the host
	durationVar(to, &c.wait, "wait", "give up after this `time` (default: 1m for a collector, and never for the fabric itself)")
	flags := newFlagGroup()
	flags.StringVarP(&c.target.Host, "ipAddr", "a", "", "ask the pmdaib or Fabric Executive at this `address`, with :PORT if not 3245")
	flags.StringVarP(&c.hostName, "hostName", "h", "", "the same, by `name`")
	flags.StringVar(&c.target.Fabric, "fabric", "", "of a collector's fabrics, the one via this `DEV:PORT` (default: the first)")
	flags.StringVarP(&c.target.ParametersFile, "sslParmsFile", "T", "", "take the TLS settings from an Omni-Path XML `file`")
	flags.StringVar(&c.target.Credentials.Authority, "tls-ca", "", "PEM `file` of the authority that signed the server's certificate")
	flags.StringVar(&c.target.Credentials.Certificate, "tls-cert", "", "PEM `file` of this client's certificate")
	flags.StringVar(&c.target.Credentials.Key, "tls-key", "", "PEM `file` of its key")
	flags.BoolVar(&c.target.AnyName, "tls-any-name", false, "accept a certificate from that authority that does not name the host")
	c.flags = flags
	to.AddFlagSet(flags)
}

// limit is for the time in which a collector is asked.
func (c *collectorFlags) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return withLimit(ctx, cmp.Or(c.wait, defaultWait))
}

func withLimit(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, wait, fmt.Errorf("waited %s; --wait can allow longer", finding.Span(wait)))
}

// isRemote reports whether a collector was named by -a or -h.
func (c *collectorFlags) isRemote() bool { return c.target.Host != "" || c.hostName != "" }

func (c *collectorFlags) dial(ctx context.Context) (*fe.Client, error) {
	if err := c.resolve(); err != nil {
		return nil, err
	}
	return c.target.Dial(ctx)
}

func (c *collectorFlags) resolve() error {
	if c.target.Host != "" && c.hostName != "" {
		return errors.New("give -a or -h, not both")
	}
	c.target.Host = cmp.Or(c.target.Host, c.hostName)
	if c.target.Host != "" {
		return nil
	}
	pcp, err := pmda.LoadConfig()
	runDir := pcp.Get("PCP_RUN_DIR")
	if runDir == "" {
		return cmp.Or(err, errors.New("PCP_RUN_DIR is not set"))
	}
	c.target.Socket = fe.SocketPath(runDir)
	return nil
}

// targets is for a subcommand that can ask several collectors, which -a or -h lists.
func (c *collectorFlags) targets() (targets []collector.Target, _ error) {
	if err := c.resolve(); err != nil || c.target.Host == "" {
		return []collector.Target{c.target}, err
	}
	for _, term := range hostlist.Split(c.target.Host) {
		hosts, err := []string{term}, error(nil)
		if !strings.HasPrefix(term, "[") { // That would be an IPv6 address.
			hosts, err = hostlist.Expand(term)
		}
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			targets = append(targets, c.target)
			targets[len(targets)-1].Host = host
		}
	}
	if len(targets) == 0 || len(targets) > config.MaxShares {
		return nil, fmt.Errorf("name from 1 to %d collectors", config.MaxShares)
	}
	return targets, nil
}
