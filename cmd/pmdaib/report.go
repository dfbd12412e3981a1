package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/report"
)

type reportFlags struct {
	collectorFlags
	output string
}

func newReportCommand() *cobra.Command {
	var r reportFlags
	command := &cobra.Command{
		Use:   "report [-o FILE]",
		Short: "Draw the fabric as one HTML page",
		Long: `Draw a collector's newest sweep as one HTML page: the switches by tier, every
port coloured by utilisation, errors or congestion, the worst links and the
topology changes. The page is self-contained and makes no requests.`,
		Example: `  pmdaib report -o fabric.html
  pmdaib report -h collector1 --tls-ca ca.pem --tls-cert me.pem --tls-key me.key -o fabric.html`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error { return r.run(command.Context(), command.OutOrStdout()) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&r.output, "output", "o", "", "replace this `file` with the page (default: standard output)")
	r.addTo(command)
	return command
}

func (r *reportFlags) run(ctx context.Context, stdout io.Writer) error {
	if r.output == "" && isTerminal(stdout) {
		return errors.New("the page is no use on a terminal; give -o FILE, or redirect it")
	}
	ctx, cancel := r.limit(ctx)
	defer cancel()
	client, err := r.dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	return report.Run(ctx, client, r.output, stdout)
}
