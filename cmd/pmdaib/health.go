package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/health"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/hostlist"
)

type healthFlags struct {
	collectorFlags
	attach attachFlags
	local  localFlags

	nodes            []string
	job              string
	since, until     string
	json, all        bool
	direct           bool
	config           string
	baselines, plans []string
}

func newHealthCommand() *cobra.Command {
	var h healthFlags
	command := &cobra.Command{
		Use:   "health [--nodes HOSTLIST | --job ID] [--since TIME] [--until TIME] [--direct | --local]",
		Short: "Say what is wrong",
		Long: `Give a verdict on the fabric, and then each finding with its evidence and advice,
the worst first. The findings come from this host's collector, or from those that
-h names as a hostlist. A TIME is a duration back, a time of day or a date.

The exit status is 0 if healthy, 1 for a warning, 2 for a critical finding, and 3
if there is no telling.`,
		Example: `  pmdaib health
  pmdaib health --nodes 'gpu[003-006]' --since 02:10 --until 03:00
  pmdaib health --job 4242
  pmdaib health --direct
  pmdaib health --local --ports 8 --rate 400`,
		Args: func(command *cobra.Command, args []string) error { return couldNotTell(noArguments(command, args)) },
		RunE: func(command *cobra.Command, _ []string) error { return couldNotTell(h.run(command)) },
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return couldNotTell(err) })
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&h.nodes, "nodes", nil, "only the links of these hosts, and those that can carry traffic among them (a Slurm `hostlist`)")
	flags.StringVar(&h.job, "job", "", "the same for the hosts of the job with this `ID`, while it ran")
	flags.StringVar(&h.since, "since", "", "all findings that were open since this `time`")
	flags.StringVar(&h.until, "until", "", "and up to this `time`")
	flags.BoolVar(&h.all, "all", false, "show every finding in full, however many there are")
	flags.BoolVar(&h.json, "json", false, "print JSON")
	flags.BoolVar(&h.direct, "direct", false, "read the fabric now, without a collector")
	flags.StringArrayVar(&h.baselines, "baseline", nil, "with --direct, expect the links in this topology `file`")
	flags.StringArrayVar(&h.plans, "plan", nil, "with --direct, check the cabling against this `file`")
	flags.StringVar(&h.config, "config", "", "with --direct or --local, take the settings from this config `file`")
	h.local.addTo(flags)
	h.addTo(flags)
	h.attach.addLong(flags)
	return command
}

// couldNotTell keeps a failure of the command from passing for a warning about the fabric.
func couldNotTell(err error) error {
	if _, hasStatus := errors.AsType[exitError](err); err == nil || hasStatus {
		return err
	}
	return exitError{status: int(finding.Unknown), cause: err}
}

// refuse fails if any of some flags was given.
func refuse(command *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if command.Flags().Changed(name) {
			return fmt.Errorf("--%s %s", name, why)
		}
	}
	return nil
}

func (h *healthFlags) checkMode(command *cobra.Command) error {
	ofCollector := []string{"job", "since", "until", "ipAddr", "hostName", "fabric"}
	ofLocal := []string{"ports", "rate", "forget", "state"}
	switch {
	case h.local.on:
		return refuse(command, "does not go with --local", append(ofCollector, "direct", "nodes", "baseline", "plan")...)
	case h.direct:
		return errors.Join(refuse(command, "needs a collector, and --direct asks none", ofCollector...), refuse(command, "needs --local", ofLocal...))
	}
	return errors.Join(refuse(command, "needs --direct or --local", "ibsim", "Ca", "Port", "config", "baseline", "plan"), refuse(command, "needs --local", ofLocal...))
}

func (h *healthFlags) run(command *cobra.Command) error {
	if err := h.checkMode(command); err != nil {
		return err
	}
	if command.Flags().Changed("job") && (h.job == "" || len(h.nodes) > 0) {
		return errors.New("--job needs the ID of a job, and does not go with --nodes")
	}
	if h.local.on {
		return h.local.run(command, &h.attach, h.json)
	}
	question, err := h.question()
	if err != nil {
		return err
	}
	ctx, cancel := h.limit(command.Context())
	defer cancel()
	gather := h.askCollectors
	if h.direct {
		gather = h.readFabric
	}
	report, err := gather(ctx, question)
	switch {
	case err != nil:
		return err
	case h.json:
		err = health.WriteJSON(command.OutOrStdout(), report)
	default:
		err = health.WriteText(command.OutOrStdout(), report, h.all)
	}
	if err != nil || report.Verdict == finding.Healthy {
		return err
	}
	return exitError{status: int(report.Verdict)}
}

func (h *healthFlags) question() (question health.Question, err error) {
	for _, list := range h.nodes {
		terms := hostlist.Split(list)
		if len(terms) == 0 {
			return question, errors.New("--nodes names no host")
		}
		question.Nodes = append(question.Nodes, terms...)
	}
	if _, err := config.ParseTargets(question.Nodes); err != nil {
		return question, fmt.Errorf("--nodes: %w", err)
	}
	question.Job = h.job
	if !h.json && !h.all {
		question.Most = health.MostShown
	}
	question.Since, question.Until, err = health.ParsePeriod(h.since, h.until, time.Now())
	return question, err
}

func (h *healthFlags) askCollectors(ctx context.Context, question health.Question) (*finding.Report, error) {
	targets, err := h.targets()
	if err != nil {
		return nil, err
	}
	return health.Gather(ctx, targets, question)
}

func (h *healthFlags) readFabric(ctx context.Context, question health.Question) (*finding.Report, error) {
	cfg := config.Default()
	if h.config != "" {
		loaded, problems, err := config.Load(ctx, h.config)
		if err := errors.Join(append(problems, err)...); err != nil {
			return nil, err
		}
		cfg = loaded
	}
	cfg.Baselines, cfg.Plans = append(cfg.Baselines, h.baselines...), append(cfg.Plans, h.plans...)
	uplink, err := h.attach.dial()
	if err != nil {
		return nil, err
	}
	defer uplink.Close()
	return health.Direct(ctx, uplink, cfg, question)
}
