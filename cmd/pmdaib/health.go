package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/health"
	"pmdaib/internal/cli/health/local"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/finding"
)

type healthFlags struct {
	collectorFlags
	attach attachFlags
	local  localFlags

	nodes            nodesFlag
	period           periodFlags
	job              string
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
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error { return h.run(command) },
	}
	setStatuses(command, statusCouldNotTell, statusCouldNotTell)
	flags := command.Flags()
	flags.SortFlags = false
	h.nodes.addTo(flags, "only the links of these hosts or ports, and those that can carry traffic among the hosts")
	flags.StringVar(&h.job, "job", "", "the same for the hosts of the job with this `ID`, while it ran")
	h.period.addTo(flags, "all findings that were open")
	flags.BoolVar(&h.all, "all", false, "show every finding in full, however many there are")
	flags.BoolVar(&h.json, "json", false, "print JSON")
	flags.BoolVar(&h.direct, "direct", false, "read the fabric now, without a collector")
	flags.StringArrayVar(&h.baselines, "baseline", nil, "with --direct, expect the links in this topology `file`")
	flags.StringArrayVar(&h.plans, "plan", nil, "with --direct, check the cabling against this `file`")
	flags.StringVarP(&h.config, "config", "c", "", "with --direct or --local, take the settings from this config `file`")
	h.local.addTo(flags)
	h.addTo(command)
	h.attach.add(flags)
	return command
}

func (h *healthFlags) checkMode(command *cobra.Command) error {
	ofCollector := append(namesOf(h.flags), "job", "since", "until")
	ofLocal := []string{"ports", "rate", "forget", "state"}
	switch {
	case h.local.on:
		return refuse(command, "does not go with --local", append(ofCollector, "direct", "nodes", "baseline", "plan", "node-name-map", "wait")...)
	case h.direct:
		return errors.Join(refuse(command, "needs a collector, and --direct asks none", ofCollector...), refuse(command, "needs --local", ofLocal...))
	}
	ofFabric := append(namesOf(h.attach.flags), "config", "baseline", "plan")
	return errors.Join(refuse(command, "needs --direct or --local", ofFabric...), refuse(command, "needs --local", ofLocal...))
}

func (h *healthFlags) run(command *cobra.Command) error {
	if err := h.checkMode(command); err != nil {
		return err
	}
	if command.Flags().Changed("job") && (h.job == "" || len(h.nodes) > 0) {
		return errors.New("--job needs the ID of a job, and does not go with --nodes")
	}
	report, err := h.gather(command.Context())
	if err != nil {
		return err
	}
	switch out := command.OutOrStdout(); {
	case h.json:
		err = health.WriteJSON(out, report)
	case h.local.on:
		err = local.WriteText(out, report)
	default:
		err = health.WriteText(out, report, h.all)
	}
	if err != nil || report.Verdict == finding.Healthy {
		return err
	}
	return exitError{status: int(report.Verdict)}
}

func (h *healthFlags) gather(ctx context.Context) (*finding.Report, error) {
	if h.local.on {
		return h.local.check(ctx, &h.attach, h.config)
	}
	question, err := h.question()
	switch {
	case err != nil:
		return nil, err
	case h.direct:
		return h.survey(ctx, question)
	}
	targets, err := h.targets()
	if err != nil {
		return nil, err
	}
	ctx, cancel := h.limit(ctx)
	defer cancel()
	return health.Gather(ctx, targets, question)
}

func (h *healthFlags) question() (question health.Question, err error) {
	question.Nodes, err = h.nodes.words()
	if err != nil {
		return question, err
	}
	question.Job = h.job
	if !h.json && !h.all {
		question.Most = health.MostShown
	}
	question.Since, question.Until, err = h.period.parse()
	return question, err
}

func (h *healthFlags) survey(ctx context.Context, question health.Question) (*finding.Report, error) {
	cfg := config.Default()
	if h.config != "" {
		loaded, problems, err := config.Load(ctx, h.config)
		if err := errors.Join(append(problems, err)...); err != nil {
			return nil, err
		}
		cfg = loaded
	}
	cfg.Baselines, cfg.Plans = append(cfg.Baselines, h.baselines...), append(cfg.Plans, h.plans...)
	return readFabric(ctx, &h.attach, func(ctx context.Context, uplink *attach.Conn) (*finding.Report, error) {
		return health.Direct(ctx, uplink, h.attach.nameMap.ApplyTo(cfg), question)
	})
}
