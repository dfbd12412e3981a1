// Package discover is `pmdaib discover`: it maps a fabric or loads a saved
// topology, and prints it or compares it with an earlier one.
package discover

import (
	"context"
	"fmt"
	"io"
	"time"

	"pmdaib/internal/atomicfile"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
	"pmdaib/mad"
)

// maxGapsToWarnOf keeps the loss of a large switch from flooding the terminal.
const maxGapsToWarnOf = 10

// Options say where the topology comes from, and what to make of it.
type Options struct {
	// LoadPath names a saved topology to take in place of the fabric's.
	LoadPath string
	// UseSA asks the subnet administrator, and sends no SMPs.
	UseSA bool
	// NameMap gives the names of nodes.
	NameMap config.NameMap
	// CachePath names a file in which to save the topology as well.
	CachePath string

	// DiffPath names a saved topology to compare with, in the respects that Checks lists.
	DiffPath string
	Checks   fabric.Checks

	// PlanPaths names cabling plans to check the topology against.
	PlanPaths []string
	// LabelsPath names a saved topology whose front-panel labels the topology takes.
	LabelsPath string
	// AsPlan writes the topology as a cabling plan.
	AsPlan bool

	// At most one of these chooses a form other than ibnetdiscover's report.
	// Only JSON also applies to a comparison.
	Ports, JSON, Graphviz, Slurm bool
	NodeTypes                    []mad.NodeType
	// Full adds each port's speed, width and VLCap codes.
	Full bool
	// OutputPath names a file that takes the topology. Empty or "-" means standard output.
	OutputPath string
}

// Command is one run of discover, and its ways in and out.
type Command struct {
	Options
	// Dial opens the local port. It is called only if the fabric has to be read.
	Dial func() (*attach.Conn, error)
	Out  io.Writer
	Warn func(message string)
}

// Run reports whether the comparison found a difference or, if there is no
// comparison, whether a part of the fabric was unreachable. It reads every file
// before it touches the fabric or writes anything.
func (c *Command) Run(ctx context.Context) (differs bool, err error) {
	names, err := c.NameMap.Load()
	if err != nil {
		return false, err
	}
	var before *fabric.Topology
	if c.DiffPath != "" {
		before, err = fabric.Load(c.DiffPath)
		if err != nil {
			return false, err
		}
	}
	plans, labelled, err := c.loadPlans()
	if err != nil {
		return false, err
	}
	topology, whySA, err := c.currentTopology(ctx, before)
	if err != nil {
		return false, err
	}
	if topology.Source == fabric.FromSA && !c.UseSA {
		c.Warn(whySA + ", so this is the subnet manager's last sweep")
	}
	topology = topology.WithLabels(labelled)
	if before != nil { // Each takes the other's labels, and the newer ones win.
		before = before.WithLabels(topology)
		topology = topology.WithLabels(before)
	}
	c.warnOfGaps(topology, names)
	if c.CachePath != "" {
		if err := topology.Save(c.CachePath); err != nil {
			return false, err
		}
	}

	style := fabric.Style{Names: names, Full: c.Full}
	if before != nil {
		return c.compare(before, topology, style)
	}
	if len(plans) > 0 {
		return c.checkPlans(plans, topology, names)
	}
	write := func(w io.Writer) error { return c.write(w, topology, style) }
	if c.OutputPath != "" && c.OutputPath != "-" {
		return !topology.Complete(), atomicfile.Write(c.OutputPath, write)
	}
	return !topology.Complete(), write(c.Out)
}

// currentTopology also gives the cause, should the topology come from the SA unasked.
func (c *Command) currentTopology(ctx context.Context, before *fabric.Topology) (topology *fabric.Topology, whySA string, err error) {
	if c.LoadPath != "" {
		topology, err = fabric.Load(c.LoadPath)
		return topology, "", err
	}
	conn, err := c.Dial()
	if err != nil {
		return nil, "", err
	}
	defer conn.Close()
	options := fabric.Options{Previous: before, EveryPort: c.Full || c.CachePath != "", UseSA: c.UseSA, LocalPort: conn.GUID}
	whySA = "the local port takes no SMPs"
	if conn.Keyring().VariesByPort(mad.ClassSMP) {
		whySA = "each port has its own M_Key, which cannot be chosen before the port is known"
	}
	topology, err = fabric.Discover(ctx, conn.Client, options)
	return topology, whySA, err
}

func (c *Command) warnOfGaps(topology *fabric.Topology, names fabric.Names) {
	for i, gap := range topology.Gaps {
		if i == maxGapsToWarnOf {
			c.Warn(fmt.Sprintf("and %d more; the report and --json list them all", len(topology.Gaps)-i))
			break
		}
		c.Warn(gap.Describe(names))
	}
}

func (c *Command) compare(before, after *fabric.Topology, style fabric.Style) (differs bool, err error) {
	differences := fabric.Diff(before, after, c.Checks, style.Names)
	if c.JSON {
		return len(differences) > 0, fabric.WriteDifferencesJSON(c.Out, differences)
	}
	return len(differences) > 0, fabric.WriteDiff(c.Out, before, after, c.Checks, style)
}

func (c *Command) write(w io.Writer, topology *fabric.Topology, style fabric.Style) error {
	switch {
	case c.AsPlan:
		return plan.Write(w, topology, style.Names)
	case c.Ports:
		return topology.WritePorts(w, style)
	case c.NodeTypes != nil:
		return topology.WriteNodes(w, style, c.NodeTypes...)
	case c.JSON:
		return topology.WriteJSON(w, style)
	case c.Slurm:
		return c.writeForSlurm(w, topology, style.Names)
	case c.Graphviz:
		return topology.WriteGraphviz(w, style)
	}
	return topology.WriteReport(w, style, time.Now())
}
