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

func newRootCommand() *cobra.Command {
	root := newDaemonCommand()
	root.Version = programVersion()
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if stderr := command.ErrOrStderr(); isTerminal(stderr) {
			command.SetContext(progress.To(command.Context(), stderr))
		}
	}
	root.AddCommand(
		newCablesCommand(),
		newCheckCommand(),
		newDemoCommand(),
		newDiscoverCommand(),
		newHealthCommand(),
		newJobsCommand(),
		newManualCommand(),
		newMuteCommand(),
		newQueryCommand(),
		newPerfqueryCommand(),
		newReportCommand(),
		newSimCommand(),
		newTraceCommand(),
	)
	return root
}

func main() {
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	root := newRootCommand()
	if filepath.Base(os.Args[0]) == "perfquery" {
		root.SetArgs(append([]string{"perfquery"}, os.Args[1:]...))
	}
	command, err := root.ExecuteContextC(ctx)
	exit := exitOf(err)
	if exit.cause != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", command.CommandPath(), exit.cause)
	}
	return exit.status
}
