package main

import (
	"errors"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/mute"
)

type muteFlags struct {
	collectorFlags
	request    mute.Request
	nodes      nodesFlag
	list, json bool
}

func newMuteCommand() *cobra.Command {
	var m muteFlags
	command := &cobra.Command{
		Use:   "mute [TARGET... --for TIME --reason TEXT | --end NUMBER|TARGET... | --list]",
		Short: "Keep planned work from raising alerts",
		Long: `Mute the findings about some nodes or ports for a time. They are still shown and
recorded, but raise no alert and do not count in the verdict. A target is a
hostlist, a name, a GUID, a selector of the config, or NODE:PORT. It covers both
ends of a link, and all that a switch would cut off. Only root, on the collector,
can change the mutes.`,
		Example: `  pmdaib mute leaf3 --for 2h --reason "new firmware"
  pmdaib mute 'gpu[003-006]' spine1:17 --for 1d --reason "ticket 4711"
  pmdaib mute --end leaf3`,
		RunE: m.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	m.nodes.addTo(flags, "take these hosts as targets too")
	durationVar(flags, &m.request.For, "for", "end the mute after this `time`, such as 2h or 3d")
	flags.StringVar(&m.request.Reason, "reason", "", "say why in this `text`")
	flags.BoolVar(&m.request.End, "end", false, "end the mutes with these numbers or targets")
	flags.BoolVar(&m.list, "list", false, "list the mutes, as with no arguments")
	flags.BoolVar(&m.json, "json", false, "print JSON")
	m.addTo(command)
	return command
}

func (m *muteFlags) run(command *cobra.Command, targets []string) error {
	nodes, err := m.nodes.words()
	if err != nil {
		return err
	}
	targets = append(targets, nodes...)
	m.request.Targets = targets
	switch makes := len(targets) > 0 && !m.request.End; {
	case m.list && len(targets) > 0:
		return errors.New("--list takes no targets")
	case len(targets) == 0 && (m.request.End || m.request.For != 0 || m.request.Reason != ""):
		return errors.New("name at least one target")
	case makes && (m.request.For == 0 || m.request.Reason == ""):
		return errors.New("a mute needs --for and --reason")
	}
	ctx, cancel := m.limit(command.Context())
	defer cancel()
	client, err := m.dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	return mute.Run(ctx, client, m.request, m.json, command.OutOrStdout())
}
