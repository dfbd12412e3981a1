// Command pmdaib is a Performance Co-Pilot agent for InfiniBand, and the
// command-line tools that share its code.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pmdaib/internal/progress"
	"pmdaib/internal/text/safetext"
)

// noArguments refuses a stray word. cobra's own check calls every such word an
// unknown command, and suggests none.
func noArguments(command *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case !command.HasSubCommands():
		return fmt.Errorf("%q needs a flag before it; --help lists them", args[0])
	}
	if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", args[0], similar[0])
	}
	return fmt.Errorf("unknown command %q; --help lists them", args[0])
}

// warner returns a function that prints a warning under the command's name.
func warner(command *cobra.Command) func(message string) {
	return func(message string) {
		command.PrintErrf("%s: warning: %s\n", command.CommandPath(), safetext.Terminal(message))
	}
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// subcommands builds each of them but `manual`, which needs all the others.
var subcommands = map[string]func() *cobra.Command{
	"cables": newCablesCommand, "check": newCheckCommand, "demo": newDemoCommand, "discover": newDiscoverCommand,
	"health": newHealthCommand, "jobs": newJobsCommand, "mute": newMuteCommand, "perfquery": newPerfqueryCommand,
	"query": newQueryCommand, "report": newReportCommand, "sim": newSimCommand, "trace": newTraceCommand,
}

// newRootCommand returns what runs these arguments. If they start with a subcommand,
// it builds no other, since that would be a good part of a short command's time.
func newRootCommand(args ...string) *cobra.Command {
	root := newDaemonCommand()
	root.Version = programVersion()
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if stderr := command.ErrOrStderr(); isTerminal(stderr) {
			command.SetContext(progress.To(command.Context(), stderr))
		}
	}
	if len(args) > 0 && subcommands[args[0]] != nil {
		root.AddCommand(subcommands[args[0]]())
		return root
	}
	root.AddCommand(newManualCommand())
	for _, build := range subcommands {
		root.AddCommand(build())
	}
	return root
}

func main() {
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	args := os.Args[1:]
	if filepath.Base(os.Args[0]) == "perfquery" {
		args = append([]string{"perfquery"}, args...)
	}
	root := newRootCommand(args...)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	exit := exitOf(err)
	if exit.cause != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", command.CommandPath(), exit.cause)
	}
	return exit.status
}
