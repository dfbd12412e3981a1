package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/trace"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
)

// traceBroken is the exit status for a dead end or a loop.
const traceBroken = 1

type traceFlags struct {
	collectorFlags
	attach attachFlags
	json   bool
}

func newTraceCommand() *cobra.Command {
	var t traceFlags
	command := &cobra.Command{
		Use:   "trace FROM TO",
		Short: "Follow the route between two nodes",
		Long: `Read the switches' forwarding tables, and list each link that packets take from
one node to another. Each is a name, a GUID or a LID. An adapter's name or GUID may
have :PORT after it. Where a collector runs, on this host or on those that -h
names, each link also has its load, its share of time stalled, and its findings.

The exit status is 0 if the route arrives, 1 for a dead end or a loop, and 3 if
there is no telling.`,
		Example: `  pmdaib trace gpu003 oss1
  pmdaib trace 'gpu003 mlx5_2' oss1:2 --json
  pmdaib trace 17 0x0002c90300a1b2c3`,
		RunE: t.run,
	}
	setStatuses(command, statusCouldNotTell, statusCouldNotTell)
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&t.json, "json", false, "print JSON")
	t.addTo(command)
	t.attach.add(flags)
	return command
}

func (t *traceFlags) run(command *cobra.Command, args []string) error {
	if len(args) != 2 {
		return errors.New("name two nodes: where the route starts, and where it is to end")
	}
	// A host without PCP has no collector of its own, which is no reason to fail.
	targets, err := t.targets()
	if err != nil && t.isRemote() {
		return err
	}
	if err != nil {
		targets = nil
	}
	route, err := readFabric(command.Context(), &t.attach, func(ctx context.Context, conn *attach.Conn) (*trace.Route, error) {
		return trace.Follow(ctx, conn, t.attach.nameMap, args[0], args[1])
	})
	if err != nil {
		return err
	}
	ctx, cancel := t.limit(command.Context())
	defer cancel()
	route.AskCollectors(ctx, targets)
	write := route.WriteText
	if t.json {
		write = route.WriteJSON
	}
	switch err := write(command.OutOrStdout()); {
	case err != nil || route.Outcome == fabric.Arrives:
		return err
	case route.Outcome == fabric.Untraced:
		return exitError{status: statusCouldNotTell}
	}
	return exitError{status: traceBroken}
}
