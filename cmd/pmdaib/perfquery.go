package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/cli/perfquery"
	"pmdaib/internal/text/safetext"
)

var perfqueryReports = [...]struct {
	report                 perfquery.Report
	name, shorthand, usage string
}{
	{perfquery.Extended, "extended", "x", "the 64-bit counters"},
	{perfquery.Hybrid, "hybrid", "Y", "the basic report, with 64-bit values in place of the 32-bit ones"},
	{perfquery.ExtendedSpeeds, "extended_speeds", "T", "errors and corrections on each lane"},
	{perfquery.XmitDiscardDetails, "xmtdisc", "D", "why packets were discarded"},
	{perfquery.RcvErrorDetails, "rcverr", "E", "what was wrong with received packets"},
	{perfquery.XmitDataSL, "xmtsl", "X", "data sent on each service level"},
	{perfquery.RcvDataSL, "rcvsl", "S", "data received on each service level"},
	{perfquery.VLXmitWait, "vlxmitcounters", "", "ticks spent waiting on each virtual lane"},
}

// perfqueryLacks holds the real tool's other flags, which are refused by name.
var perfqueryLacks = [...]struct{ name, shorthand string }{
	{"oprcvcounters", ""}, {"flowctlcounters", ""}, {"vloppackets", ""}, {"vlopdata", ""},
	{"vlxmitflowctlerrors", ""}, {"swportvlcong", ""}, {"rcvcc", ""}, {"slrcvfecn", ""}, {"slrcvbecn", ""},
	{"xmitcc", ""}, {"vlxmittimecc", ""}, {"smplctl", "c"}, {"config", "z"}, {"verbose", "v"}, {"debug", "d"},
}

type perfqueryCommand struct {
	attach      attachFlags
	query       perfquery.Query
	byGUID      bool
	sm, extMask string
}

func newPerfqueryCommand() *cobra.Command {
	p := new(perfqueryCommand)
	command := &cobra.Command{
		Use:   "perfquery [flags] [LID|NAME|GUID [PORTS [MASK]]]",
		Short: "Read or clear a port's counters, as infiniband-diags' perfquery does",
		Long: `Read or clear the counters of a node's ports, with the arguments, output and exit
status of infiniband-diags' perfquery. With no LID it reads the local port.
NAME is a node's or a host's, in any case.
PORTS is a number, a range or a list of either. MASK narrows -r and -R.`,
		Example: `  pmdaib perfquery -x 12 1               # 64-bit counters of LID 12, port 1
  pmdaib perfquery -l -a --json leaf1    # each port of a switch
  pmdaib perfquery -R 12 1 0x0fff        # clear the error counters
  pmdaib perfquery -Y --ext_mask 0x10000 # read the local port, then clear PortXmitWait`,
		Version: programVersion(),
		RunE:    p.run,
	}
	p.define(command.Flags())
	setStatuses(command, statusDiagsMisused, statusDiagsFailed)
	return command
}

func (p *perfqueryCommand) define(flags *pflag.FlagSet) {
	flags.SortFlags = false
	for _, choice := range perfqueryReports {
		flags.BoolP(choice.name, choice.shorthand, false, "show "+choice.usage)
	}
	flags.BoolVarP(&p.query.All, "all_ports", "a", false, "add up all ports, or those listed")
	flags.BoolVarP(&p.query.Loop, "loop_ports", "l", false, "with -a, show each port instead of the sum")
	flags.BoolVarP(&p.query.Reset, "reset_after_read", "r", false, "clear the counters after showing them")
	flags.BoolVarP(&p.query.ResetOnly, "Reset_only", "R", false, "clear the counters without showing them")
	flags.StringVar(&p.extMask, "ext_mask", "", "after reading, clear just the counters in this `mask` of PortCounters' bits")
	flags.BoolVar(&p.query.JSON, "json", false, "print JSON, without the counters that the port lacks")
	flags.BoolVarP(&p.byGUID, "Guid", "G", false, "name the node by a port GUID")
	flags.BoolFuncP("Lid", "L", "name the node by a LID or a name (the default)", func(string) error { p.byGUID = false; return nil })
	flags.StringVarP(&p.sm, "sm_port", "s", "", "look the GUID up at the subnet manager with this `LID` or name")
	p.attach.add(flags)
	flags.BoolP("errors", "e", false, "accepted for scripts; the cause of a failure is always shown")
	flags.BoolP("version", "V", false, "show the version")
	flags.BoolP("help", "h", false, "show this help")
	for _, lacking := range perfqueryLacks {
		flags.BoolP(lacking.name, lacking.shorthand, false, "")
		flags.Lookup(lacking.name).Hidden = true
	}
	allowAbbreviations(flags)
}

// allowAbbreviations accepts the start of a long flag if no other flag starts
// so, as getopt_long does.
func allowAbbreviations(flags *pflag.FlagSet) {
	names := namesOf(flags)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, typed string) pflag.NormalizedName {
		begins := func(name string) bool { return strings.HasPrefix(name, typed) }
		if first := slices.IndexFunc(names, begins); first >= 0 && !slices.ContainsFunc(names[first+1:], begins) {
			return pflag.NormalizedName(names[first])
		}
		return pflag.NormalizedName(typed)
	})
}

// check refuses what cannot be done, and completes the query from the flags.
func (p *perfqueryCommand) check(flags *pflag.FlagSet, args []string) error {
	for _, lacking := range perfqueryLacks {
		if name := "--" + lacking.name; flags.Changed(lacking.name) {
			if lacking.shorthand != "" {
				name += " (-" + lacking.shorthand + ")"
			}
			return fmt.Errorf("%s is not supported; the perfquery of infiniband-diags has it", name)
		}
	}
	for _, choice := range perfqueryReports {
		if chosen, _ := flags.GetBool(choice.name); chosen {
			p.query.Report = max(p.query.Report, choice.report)
		}
	}
	const withMask = 3
	switch hybrid, _ := flags.GetBool("hybrid"); {
	case len(args) > withMask:
		return fmt.Errorf("%q follows the reset mask; put commas between ports, and no spaces", args[withMask])
	case hybrid && p.query.Report != perfquery.Hybrid:
		return errors.New("-Y is a report of its own and cannot go with another; the P_Key index is --pkey-idx")
	case flags.Changed("ext_mask") && len(args) == withMask:
		return errors.New("give --ext_mask or a reset mask after the ports, not both")
	case flags.Changed("ext_mask"):
		counters, err := perfquery.ParseCounters(p.extMask)
		if err != nil {
			return fmt.Errorf("--ext_mask: %w", err)
		}
		p.query.Clear = &counters
	}
	return nil
}

func (p *perfqueryCommand) run(command *cobra.Command, args []string) error {
	if err := p.check(command.Flags(), args); err != nil {
		return exitError{statusDiagsMisused, err}
	}
	err := p.execute(command, args)
	if failure, ok := errors.AsType[*perfquery.Failure](err); ok && !p.query.JSON {
		program := command.Name()
		if filepath.Base(os.Args[0]) == program { // the real tool repeats the path that started it
			program = os.Args[0]
		}
		fmt.Fprintf(command.OutOrStdout(), "%s: iberror: failed: %s\n", program, safetext.Terminal(failure.Summary))
	}
	return err
}

func (p *perfqueryCommand) execute(command *cobra.Command, args []string) error {
	if command.Flags().Changed("sm_port") {
		if err := p.query.SetManager(p.sm); err != nil {
			return err
		}
	}
	if err := p.query.SetArguments(args, p.byGUID); err != nil {
		return err
	}
	conn, err := p.attach.dial()
	if err != nil {
		device := cmp.Or(p.attach.device, "(null)") // as the real tool prints it
		return &perfquery.Failure{Summary: fmt.Sprintf("Failed to open '%s' port '%d'", device, p.attach.port), Cause: err}
	}
	defer conn.Close()

	local := perfquery.Local{Client: conn.Client, Port: conn.Port, Find: lookup.OnFabric(conn.Client, p.attach.nameMap), Address: conn.Subnet.Address}
	return p.query.Run(command.Context(), local, command.OutOrStdout(), warner(command))
}
