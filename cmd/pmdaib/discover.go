package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/discover"
	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// discoverDiffers is the exit status that --exit-code asks for.
const discoverDiffers = 1

type discoverFlags struct {
	options discover.Options
	attach  attachFlags

	list, adapters, switches, routers bool
	checkList, planOutput             string
	exitCode                          bool
}

func newDiscoverCommand() *cobra.Command {
	var d discoverFlags
	command := &cobra.Command{
		Use:   "discover [flags] [OUTPUT]",
		Short: "Map the fabric, or compare it with a saved topology or a cabling plan",
		Long: `Map the nodes and cables of the subnet, and print them in the form of
ibnetdiscover's report, or write them to the file OUTPUT. Nodes that do not
answer are named on standard error, and the rest is still reported.

A saved topology is a report or a cache, from this command or from ibnetdiscover,
or the .ibnetdiscover or .db_csv file of ibdiagnet.`,
		Example: `  pmdaib discover good.topo
  pmdaib discover --diff good.topo --exit-code
  pmdaib discover --diff monday.topo --load-cache tuesday.topo
  pmdaib discover --write-plan cabling.csv
  pmdaib discover --plan cabling.csv --exit-code`,
		RunE: d.run,
	}
	setStatuses(command, statusDiagsMisused, statusDiagsFailed)

	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&d.options.Ports, "ports", "p", false, "print one line for each port")
	flags.BoolVarP(&d.list, "list", "l", false, "print one line for each node")
	flags.BoolVarP(&d.adapters, "Hca_list", "H", false, "print one line for each adapter")
	flags.BoolVarP(&d.switches, "Switch_list", "S", false, "print one line for each switch")
	flags.BoolVarP(&d.routers, "Router_list", "R", false, "print one line for each router")
	flags.BoolVarP(&d.options.Full, "full", "f", false, "add each port's speed, width and VLCap codes")
	flags.BoolVar(&d.options.JSON, "json", false, "print the topology, the differences or the mismatches as JSON")
	flags.BoolVar(&d.options.Graphviz, "graphviz", false, "print the topology as a Graphviz graph")
	flags.BoolVar(&d.options.Slurm, "slurm", false, "print the topology as Slurm's topology.conf")
	flags.StringVar(&d.options.CachePath, "cache", "", "also save the topology to a `file`, in ibnetdiscover's binary form")
	flags.StringVar(&d.options.LoadPath, "load-cache", "", "take the topology from a saved `file`, not from the fabric")
	flags.StringVar(&d.options.DiffPath, "diff", "", "print what has changed since a saved `file`")
	flags.StringVar(&d.checkList, "diffcheck", "sw,ca,router,port", "compare this `list`, out of sw, ca, router, port, lid and nodedesc")
	flags.StringArrayVar(&d.options.PlanPaths, "plan", nil, "check the cabling against a plan `file`: CSV, .xlsx or ibdm's .topo; may be repeated")
	flags.StringVar(&d.planOutput, "write-plan", "", "write the cabling as a plan to a CSV `file`, or with - to standard output")
	flags.StringVar(&d.options.LabelsPath, "labels", "", "take front-panel port labels from a saved `file`")
	flags.BoolVar(&d.exitCode, "exit-code", false, "exit with 1 if --diff or --plan finds anything or, without them, if anything is unreachable")
	flags.BoolVar(&d.options.UseSA, "sa", false, "ask the subnet administrator, and send no SMPs")
	flags.IntVarP(&d.attach.smpsInFlight, "outstanding_smps", "o", mad.DefaultSMPsInFlight, "keep at most this `number` of SMPs in flight")
	d.attach.add(flags)
	return command
}

func (d *discoverFlags) listedTypes() (types []mad.NodeType) {
	if d.list || d.adapters {
		types = append(types, mad.NodeCA)
	}
	if d.list || d.switches {
		types = append(types, mad.NodeSwitch)
	}
	if d.list || d.routers {
		types = append(types, mad.NodeRouter)
	}
	return types
}

// check refuses flags that do not go together, and completes the options.
func (d *discoverFlags) check(command *cobra.Command, args []string) (err error) {
	diffs := command.Flags().Changed("diff")
	plans := len(d.options.PlanPaths) > 0
	d.options.AsPlan, d.options.OutputPath = d.planOutput != "", d.planOutput
	forms := 0
	for _, chosen := range []bool{d.options.Ports, d.listedTypes() != nil, d.options.Graphviz, d.options.Slurm, d.options.AsPlan, d.options.JSON || diffs || plans} {
		if chosen {
			forms++
		}
	}
	for _, name := range []string{"diff", "load-cache", "cache", "write-plan", "labels"} {
		if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s needs a file name", name)
		}
	}
	switch {
	case slices.Contains(d.options.PlanPaths, ""):
		return errors.New("--plan needs a file name")
	case forms > 1, diffs && plans:
		return errors.New("choose one of -p, a list of nodes, --graphviz, --slurm, --write-plan, --json, --diff and --plan; only --json goes with either of the last two")
	case len(args) > 0 && (plans || d.options.AsPlan):
		return fmt.Errorf("--plan and --write-plan each take one file; to use a saved topology, give it as --load-cache %s", args[0])
	case len(args) > 1:
		return errors.New("name one output file at most")
	case len(args) == 1 && diffs:
		return fmt.Errorf("--diff prints to standard output; to compare two files, give the newer as --load-cache %s", args[0])
	case command.Flags().Changed("diffcheck") && !diffs:
		return errors.New("--diffcheck needs --diff")
	case d.attach.smpsInFlight < 1:
		return errors.New("-o must be at least 1")
	}
	if len(args) == 1 {
		d.options.OutputPath = args[0]
	}
	d.options.NodeTypes, d.options.NameMap = d.listedTypes(), d.attach.nameMap
	d.options.Checks, err = fabric.ParseChecks(d.checkList)
	return err
}

func (d *discoverFlags) run(command *cobra.Command, args []string) error {
	if err := d.check(command, args); err != nil {
		return exitError{statusDiagsMisused, err}
	}
	discovery := discover.Command{Options: d.options, Dial: d.attach.dial, Out: command.OutOrStdout(), Warn: warner(command)}
	differs, err := discovery.Run(command.Context())
	if err == nil && differs && d.exitCode {
		return exitError{status: discoverDiffers}
	}
	return err
}
