package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/cables"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
)

type cablesFlags struct {
	collectorFlags
	attach attachFlags

	nodes             nodesFlag
	json, csv, direct bool
}

func newCablesCommand() *cobra.Command {
	var c cablesFlags
	command := &cobra.Command{
		Use:   "cables [NODE | NODE:PORT]... [--nodes HOSTLIST] [--json | --csv]",
		Short: "List the cables with their light and bit errors, the worst first",
		Long: `List each cable with its vendor, part and serial number, its light and its bit
error ratios, the worst first. One cable alone is shown in full.

If this host's collector has read every cable, the list is its own, and nothing is
sent to the fabric. Otherwise the cables are read now. That takes NVIDIA's devices.`,
		Example: `  pmdaib cables | head -20
  pmdaib cables leaf1:7
  pmdaib cables --nodes 'gpu[003-006]' --csv >cables.csv`,
		RunE: c.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	c.nodes.addTo(flags, "only the cables of these hosts")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.BoolVar(&c.csv, "csv", false, "print CSV, with a line for each end")
	flags.BoolVar(&c.direct, "direct", false, "read the fabric now, even if there is a collector")
	c.addTo(command)
	c.attach.add(flags)
	command.MarkFlagsMutuallyExclusive("json", "csv")
	return command
}

func (c *cablesFlags) run(command *cobra.Command, words []string) error {
	nodes, err := c.nodes.words()
	if err != nil {
		return err
	}
	if _, err := config.ParseTargets(words); err != nil {
		return err
	}
	inventory, err := c.gather(command, append(words, nodes...))
	if err != nil {
		return err
	}
	write := inventory.WriteText
	if c.json {
		write = inventory.WriteJSON
	} else if c.csv {
		write = inventory.WriteCSV
	}
	err = write(command.OutOrStdout())
	for _, note := range inventory.Notes() {
		warner(command)(note)
	}
	return err
}

func (c *cablesFlags) gather(command *cobra.Command, words []string) (*cables.Inventory, error) {
	ctx, ofCollector, ofFabric := command.Context(), namesOf(c.flags), append(namesOf(c.attach.flags), "direct")
	var collectorErr error
	switch changed := command.Flags().Changed; {
	case slices.ContainsFunc(ofCollector, changed):
		if err := refuse(command, "is for reading the fabric, and does not go with naming a collector", ofFabric...); err != nil {
			return nil, err
		}
		return c.askCollectors(ctx, words)
	case !slices.ContainsFunc(ofFabric, changed):
		// Whatever keeps the collector from a whole answer, the fabric can still be asked.
		inventory, err := c.askCollectors(ctx, words)
		if err == nil && inventory.IsWhole() {
			return inventory, nil
		}
		collectorErr = err
	}
	inventory, err := readFabric(ctx, &c.attach, func(ctx context.Context, uplink *attach.Conn) (*cables.Inventory, error) {
		collectorErr = nil // It is worth telling only if the port cannot be opened either.
		return cables.Direct(ctx, uplink, c.attach.nameMap.ApplyTo(config.Default()), words)
	})
	if err != nil && collectorErr != nil {
		return nil, fmt.Errorf("%w\nand from the collector: %w", err, collectorErr)
	}
	return inventory, err
}

func (c *cablesFlags) askCollectors(ctx context.Context, words []string) (*cables.Inventory, error) {
	collectors, err := c.targets()
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.limit(ctx)
	defer cancel()
	return cables.Gather(ctx, collectors, words)
}
