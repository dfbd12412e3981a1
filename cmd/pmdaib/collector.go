package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"pmdaib/internal/cli/query"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/text/hostlist"
	"pmdaib/pmda"
)

// collectorFlags choose the collector to ask: by default, the local agent.
type collectorFlags struct {
	target   query.Target
	hostName string
	wait     time.Duration
}

func (c *collectorFlags) addTo(flags *pflag.FlagSet) {
	flags.Bool("help", false, "show this help") // leaves -h for the host
	flags.StringVarP(&c.target.Host, "ipAddr", "a", "", "ask the pmdaib or Fabric Executive at this `address`, with :PORT if not 3245")
	flags.StringVarP(&c.hostName, "hostName", "h", "", "the same, by `name`")
	flags.StringVar(&c.target.Fabric, "fabric", "", "of a collector's fabrics, the one via this `DEV:PORT` (default: the first)")
	flags.DurationVar(&c.wait, "wait", time.Minute, "give up after this `time`")
	flags.StringVarP(&c.target.ParametersFile, "sslParmsFile", "T", "", "take the TLS settings from an Omni-Path XML `file`")
	flags.StringVar(&c.target.Credentials.Authority, "tls-ca", "", "PEM `file` of the authority that signed the server's certificate")
	flags.StringVar(&c.target.Credentials.Certificate, "tls-cert", "", "PEM `file` of this client's certificate")
	flags.StringVar(&c.target.Credentials.Key, "tls-key", "", "PEM `file` of its key")
	flags.BoolVar(&c.target.AnyName, "tls-any-name", false, "accept a certificate from that authority that does not name the host")
}

func (c *collectorFlags) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.wait, fmt.Errorf("waited %v", c.wait))
}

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

// maxCollectors is the most shares that a fabric can have.
const maxCollectors = 1024

// targets is for a subcommand that can ask several collectors, which -a or -h lists.
func (c *collectorFlags) targets() (targets []query.Target, _ error) {
	if err := c.resolve(); err != nil || c.target.Host == "" {
		return []query.Target{c.target}, err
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
	if len(targets) == 0 || len(targets) > maxCollectors {
		return nil, fmt.Errorf("name from 1 to %d collectors", maxCollectors)
	}
	return targets, nil
}
