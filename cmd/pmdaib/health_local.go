package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"pmdaib/internal/cli/health/local"
	"pmdaib/internal/finding"
)

// localFlags are those of `pmdaib health --local`.
type localFlags struct {
	on      bool
	rate    string
	options local.Options
}

func (l *localFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVar(&l.on, "local", false, "check this host's own links, without the agent; the first line is a drain reason")
	flags.UintVar(&l.options.Ports, "ports", 0, "with --local, the `number` of ports that must have a link (default: all that have had one)")
	flags.StringVar(&l.rate, "rate", "", "with --local, the lowest good `rate`, such as 200 or 4xHDR (default: what both ends have enabled)")
	flags.BoolVar(&l.options.Forget, "forget", false, "with --local, forget lost links, earlier rates and held errors")
	flags.StringVar(&l.options.StateFolder, "state", "", "with --local, remember earlier checks in this `folder` (default: "+local.RootStateFolder+" for root)")
}

func (l *localFlags) check(ctx context.Context, attach *attachFlags, configPath string) (_ *finding.Report, err error) {
	options := l.options
	options.Ibsim, options.Device, options.Port = attach.ibsim, attach.device, attach.port
	options.KeyFiles, options.Timeout = attach.keyFiles, time.Duration(attach.timeoutMS)*time.Millisecond
	if attach.flags.Changed("pkey-idx") {
		options.PKeyIndex = &attach.pkeyIndex
	}
	if l.rate != "" {
		options.Gbps, err = local.ParseRate(l.rate)
		if err != nil {
			return nil, fmt.Errorf("--rate: %w", err)
		}
	}
	options.MKey, err = attach.key(0)
	if err != nil {
		return nil, err
	}
	options.ConfigPath, options.Agent = configPath, local.FindAgent(options.Ibsim)
	return local.Check(ctx, options), nil
}
