package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pmdaib/internal/cli/cables"
	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/cli/query"
	"pmdaib/internal/cli/sa"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/progress"
	"pmdaib/internal/serve/fe"
)

type queryFlags struct {
	collectorFlags
	output, embeddedFE          string
	asInfiniBand, json, verbose bool
	attach                      attachFlags
	// options holds the flags that belong to output types.
	options *pflag.FlagSet
}

// answer is the result of either kind of query.
type answer interface {
	WriteText(io.Writer) error
	WriteJSON(io.Writer) error
}

func newQueryCommand() *cobra.Command {
	var q queryFlags
	command := &cobra.Command{
		Use:   "query -o TYPE",
		Short: "Ask which links are hot or sick, or ask the subnet administrator",
		Long:  queryHelp(),
		Example: `  pmdaib query -o focusPorts -c integrity
  pmdaib query -o groupInfo -g SWs --json
  pmdaib query -o portCounters -l leaf1 -N 1 -f 1
  pmdaib query -o node -t sw`,
		Args: func(command *cobra.Command, args []string) error {
			// opafequery's manual gives freezeImage its image number without -b.
			if len(args) == 1 && strings.EqualFold(q.output, "freezeImage") && !command.Flags().Changed(query.ImageNumber) {
				return command.Flags().Set(query.ImageNumber, args[0])
			}
			return noArguments(command, args)
		},
		RunE: func(command *cobra.Command, _ []string) error { return q.run(command) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&q.output, "output", "o", "", "the output `type`")
	flags.BoolVar(&q.json, "json", false, "print JSON")
	flags.BoolVarP(&q.verbose, "verbose", "v", false, "say who was asked and how long the answer took")
	q.addTo(command)
	flags.BoolVarP(&q.asInfiniBand, "IB", "I", false, "ask a Fabric Executive in InfiniBand's format; without -a or -h, send a subnet query through this host's collector")
	flags.StringVarP(&q.embeddedFE, "feEsm", "E", "", "refused: a Fabric Executive inside a switch needs an obsolete cipher")
	flags.Lookup("feEsm").NoOptDefVal = "yes"

	q.options = typeOptions()
	flags.AddFlagSet(q.options)
	q.attach.addLong(flags)
	return command
}

func typeOptions() *pflag.FlagSet {
	flags := newFlagGroup()
	for _, option := range query.Options() {
		if option.Name == query.UserCounters {
			flags.BoolP(option.Name, option.Shorthand, false, option.Usage)
		} else {
			flags.StringP(option.Name, option.Shorthand, option.Default, option.Usage)
		}
	}
	for _, option := range sa.Options() {
		if shared := flags.Lookup(option.Name); shared != nil {
			shared.Usage += "; in a subnet query, " + strings.ReplaceAll(option.Usage, "`", "")
		} else {
			flags.StringP(option.Name, option.Shorthand, "", option.Usage)
		}
	}
	return flags
}

func queryHelp() string {
	var help strings.Builder
	help.WriteString("Performance types are answered by a fabric collector from its recent sweeps:\n\n")
	for _, t := range query.Types() {
		fmt.Fprintf(&help, "  %-19s %s\n", t.Name, strings.TrimSpace(t.Summary+"  "+t.Synopsis()))
	}
	help.WriteString("\nSubnet types are answered by the fabric's subnet administrator, and some only by Omni-Path's:\n\n")
	for names := range slices.Chunk(sa.Types(), 8) {
		fmt.Fprintf(&help, "  %s\n", strings.Join(names, " "))
	}
	return strings.TrimSpace(help.String())
}

func changedFlags(flags *pflag.FlagSet) map[string]string {
	changed := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			changed[flag.Name] = flag.Value.String()
		}
	})
	return changed
}

func (q *queryFlags) run(command *cobra.Command) error {
	if q.embeddedFE != "" {
		return errors.New("-E is not supported: a Fabric Executive inside a switch offers only an obsolete TLS cipher")
	}
	began := time.Now()
	result, asked, err := q.ask(command.Context())
	if q.verbose && asked != "" {
		fmt.Fprintf(command.ErrOrStderr(), "asked %s for %s in %v\n", asked, q.output, time.Since(began).Round(time.Microsecond))
	}
	if err != nil {
		return err
	}
	if subnet, isSubnet := result.(*sa.Result); isSubnet {
		for _, note := range subnet.Notes() {
			warner(command)(note)
		}
	}
	if q.json {
		return result.WriteJSON(command.OutOrStdout())
	}
	return result.WriteText(command.OutOrStdout())
}

// ask runs the query. It also names who was asked, unless it failed before asking.
func (q *queryFlags) ask(ctx context.Context) (result answer, asked string, err error) {
	// The subnet's vfinfo differs from vfInfo only in letter case.
	types := query.Types()
	index := slices.IndexFunc(types, func(t query.Type) bool {
		return t.Name == q.output || strings.EqualFold(t.Name, q.output) && !sa.IsType(q.output)
	})
	switch {
	case index >= 0:
		prepared, err := types[index].Prepare(changedFlags(q.options))
		if err != nil {
			return nil, "", err
		}
		return q.askCollector(ctx, func(ctx context.Context, client *fe.Client) (answer, error) { return prepared.Run(ctx, client) })
	case q.output == "":
		return nil, "", errors.New("give an output type, such as -o focusPorts; --help lists them")
	case !sa.IsType(q.output):
		return nil, "", fmt.Errorf("there is no output type %q; --help lists them", q.output)
	}

	if q.asInfiniBand || q.isRemote() || q.target.Fabric != "" {
		return q.askCollector(ctx, func(ctx context.Context, client *fe.Client) (answer, error) {
			return sa.AskServer(ctx, client, q.output, changedFlags(q.options), q.asInfiniBand)
		})
	}
	prepared, err := sa.Prepare(q.output, changedFlags(q.options))
	if err != nil {
		return nil, "", err
	}
	result, err = readFabric(ctx, &q.attach, func(ctx context.Context, conn *attach.Conn) (answer, error) {
		defer progress.Begin(ctx, "asking the subnet administrator").End()
		if err := prepared.LookUpName(ctx, lookup.OnFabric(conn.Client, q.attach.nameMap)); err != nil {
			return nil, err
		}
		prepared.Cables = func(ctx context.Context, words []string) (*cables.Inventory, error) {
			return cables.Direct(ctx, conn, q.attach.nameMap.ApplyTo(config.Default()), words)
		}
		asked = "the subnet administrator via " + conn.String()
		_, local := conn.Subnet.Address()
		return prepared.Run(ctx, conn, sa.NewGID(local.Prefix, local.GUID))
	})
	return result, asked, err
}

func (q *queryFlags) askCollector(ctx context.Context, run func(context.Context, *fe.Client) (answer, error)) (answer, string, error) {
	for name := range changedFlags(q.attach.flags) {
		// --ibsim is let through, so that one set of flags serves a whole simulated session.
		if name != "ibsim" {
			return nil, "", fmt.Errorf("--%s applies only to subnet queries from a local port; a collector uses its own", name)
		}
	}
	ctx, cancel := q.limit(ctx)
	defer cancel()
	client, err := q.dial(ctx)
	if err != nil {
		return nil, "", err
	}
	defer client.Close()
	result, err := run(ctx, client)
	return result, cmp.Or(q.target.Host, q.target.Socket), err
}
