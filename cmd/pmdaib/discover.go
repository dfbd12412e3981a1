package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// Exit statuses of discover. The last two are ibnetdiscover's.
const (
	discoverDiffers  = 1
	discoverMisused  = 2
	discoverFailed   = 255
	maxGapsToWarnOf  = 10
	progressInterval = 200 * time.Millisecond
)

type discoverFlags struct {
	attach attachFlags

	ports, list, adapters, switches, routers bool
	full, json, graphviz                     bool
	useSA, exitCode                          bool
	namesPath, cachePath, loadPath, diffPath string
	checkList                                string
}

func newDiscoverCommand() *cobra.Command {
	var d discoverFlags
	command := &cobra.Command{
		Use:   "discover [flags] [OUTPUT]",
		Short: "Map the fabric, or compare it with a saved topology",
		Long: `Map the nodes and cables of the subnet, and print them in the form of
ibnetdiscover's report, or write them to the file OUTPUT. Nodes that do not
answer are named on standard error, and the rest is still reported.

A saved topology is a report or a cache, from this command or from ibnetdiscover.`,
		Example: `  pmdaib discover good.topo
  pmdaib discover --diff good.topo --exit-code
  pmdaib discover --diff monday.topo --load-cache tuesday.topo`,
		RunE: func(command *cobra.Command, args []string) error {
			checks, err := d.validate(command, args)
			if err != nil {
				return exitError{discoverMisused, err}
			}
			differs, err := d.run(command, args, checks)
			switch {
			case err != nil:
				return exitError{discoverFailed, err}
			case differs && d.exitCode:
				return exitError{status: discoverDiffers}
			}
			return nil
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{discoverMisused, err} })

	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&d.ports, "ports", "p", false, "print one line for each port")
	flags.BoolVarP(&d.list, "list", "l", false, "print one line for each node")
	flags.BoolVarP(&d.adapters, "Hca_list", "H", false, "print one line for each adapter")
	flags.BoolVarP(&d.switches, "Switch_list", "S", false, "print one line for each switch")
	flags.BoolVarP(&d.routers, "Router_list", "R", false, "print one line for each router")
	flags.BoolVarP(&d.full, "full", "f", false, "add each port's speed, width and VLCap codes")
	flags.BoolVar(&d.json, "json", false, "print the topology, or the differences, as JSON")
	flags.BoolVar(&d.graphviz, "graphviz", false, "print the topology as a Graphviz graph")
	flags.StringVar(&d.namesPath, "node-name-map", "", "take node names from a `file` (default "+config.DefaultNodeNameMap+", if it exists)")
	flags.StringVar(&d.cachePath, "cache", "", "also save the topology to a `file`, in ibnetdiscover's binary form")
	flags.StringVar(&d.loadPath, "load-cache", "", "take the topology from a saved `file`, not from the fabric")
	flags.StringVar(&d.diffPath, "diff", "", "print what has changed since a saved `file`")
	flags.StringVar(&d.checkList, "diffcheck", "sw,ca,router,port", "compare this `list`, out of sw, ca, router, port, lid and nodedesc")
	flags.BoolVar(&d.exitCode, "exit-code", false, "exit with 1 if --diff finds a difference or, without it, if anything is unreachable")
	flags.BoolVar(&d.useSA, "sa", false, "ask the subnet administrator, and send no SMPs")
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

func (d *discoverFlags) validate(command *cobra.Command, args []string) (fabric.Checks, error) {
	diffs := command.Flags().Changed("diff")
	forms := 0
	for _, chosen := range []bool{d.ports, d.listedTypes() != nil, d.graphviz, d.json || diffs} {
		if chosen {
			forms++
		}
	}
	for _, name := range []string{"diff", "load-cache", "cache"} {
		if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
			return 0, fmt.Errorf("--%s needs a file name", name)
		}
	}
	switch {
	case forms > 1:
		return 0, errors.New("choose one of -p, a list of nodes, --graphviz, --json and --diff; only the last two go together")
	case len(args) > 1:
		return 0, errors.New("name one output file at most")
	case len(args) == 1 && diffs:
		return 0, fmt.Errorf("--diff prints to standard output; to compare two files, give the newer as --load-cache %s", args[0])
	case command.Flags().Changed("diffcheck") && !diffs:
		return 0, errors.New("--diffcheck needs --diff")
	case d.attach.smpsInFlight < 1:
		return 0, errors.New("-o must be at least 1")
	}
	return fabric.ParseChecks(d.checkList)
}

// run reads every file before it touches the fabric or writes anything.
func (d *discoverFlags) run(command *cobra.Command, args []string, checks fabric.Checks) (differs bool, err error) {
	style := fabric.Style{Full: d.full}
	if style.Names, err = d.loadNames(command); err != nil {
		return false, err
	}
	var before, topology *fabric.Topology
	if d.diffPath != "" {
		if before, err = fabric.Load(d.diffPath); err != nil {
			return false, err
		}
	}
	if d.loadPath != "" {
		topology, err = fabric.Load(d.loadPath)
	} else {
		topology, err = d.discover(command.Context(), before)
	}
	if err != nil {
		return false, err
	}
	d.warnOfGaps(command, topology, style.Names)
	if d.cachePath != "" {
		if err := topology.Save(d.cachePath); err != nil {
			return false, err
		}
	}

	out := command.OutOrStdout()
	if before != nil {
		differences := fabric.Diff(before, topology, checks, style.Names)
		if d.json {
			return len(differences) > 0, fabric.WriteDifferencesJSON(out, differences)
		}
		return len(differences) > 0, fabric.WriteDiff(out, before, topology, checks, style)
	}
	write := func(w io.Writer) error { return d.write(w, topology, style) }
	if len(args) == 1 && args[0] != "-" {
		return !topology.Complete(), fabric.WriteFile(args[0], write)
	}
	return !topology.Complete(), write(out)
}

func (d *discoverFlags) write(w io.Writer, topology *fabric.Topology, style fabric.Style) error {
	switch types := d.listedTypes(); {
	case d.ports:
		return topology.WritePorts(w, style)
	case types != nil:
		return topology.WriteNodes(w, style, types...)
	case d.json:
		return topology.WriteJSON(w, style)
	case d.graphviz:
		return topology.WriteGraphviz(w, style)
	}
	return topology.WriteReport(w, style, time.Now())
}

func (d *discoverFlags) loadNames(command *cobra.Command) (fabric.Names, error) {
	if d.namesPath != "" {
		return fabric.LoadNames(d.namesPath)
	}
	names, err := fabric.LoadNames(config.DefaultNodeNameMap)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		command.PrintErrf("%s: warning: %v\n", command.CommandPath(), err)
	}
	return names, nil
}

func (d *discoverFlags) discover(ctx context.Context, before *fabric.Topology) (*fabric.Topology, error) {
	conn, err := d.attach.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	options := fabric.Options{Previous: before, EveryPort: d.full || d.cachePath != "", UseSA: d.useSA, LocalPort: conn.GUID}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		var stop func()
		options.Progress, stop = showProgress(os.Stderr)
		defer stop()
	}
	return fabric.Discover(ctx, conn.Client, options)
}

// showProgress keeps a count on one line of a terminal until stop erases it. It
// writes from a goroutine of its own, so that a stalled terminal delays no MAD.
func showProgress(terminal io.Writer) (update func(nodes int), stop func()) {
	var (
		found   atomic.Int64
		running sync.WaitGroup
		done    = make(chan struct{})
	)
	running.Go(func() {
		for {
			select {
			case <-time.After(progressInterval):
				fmt.Fprintf(terminal, "\rdiscovering: %d nodes", found.Load())
			case <-done:
				fmt.Fprint(terminal, "\r\x1b[K")
				return
			}
		}
	})
	return func(nodes int) { found.Store(int64(nodes)) }, func() {
		close(done)
		running.Wait()
	}
}

func (d *discoverFlags) warnOfGaps(command *cobra.Command, topology *fabric.Topology, names fabric.Names) {
	if topology.Source == fabric.FromSA && !d.useSA {
		command.PrintErrf("%s: warning: the local port takes no SMPs, so this is the subnet manager's last sweep\n", command.CommandPath())
	}
	for i, gap := range topology.Gaps {
		if i == maxGapsToWarnOf {
			command.PrintErrf("%s: warning: and %d more; the report and --json list them all\n", command.CommandPath(), len(topology.Gaps)-i)
			break
		}
		command.PrintErrf("%s: warning: %s\n", command.CommandPath(), gap.Describe(names))
	}
}
