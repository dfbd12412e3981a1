// Command pmdaib is a Performance Co-Pilot agent for InfiniBand, and the
// command-line tools that share its code.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the Makefile at link time.
var version = "devel"

// exitError ends the program with a given status. A nil cause prints nothing.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

func newRootCommand() *cobra.Command {
	root := newDaemonCommand()
	root.Version = version
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.AddCommand(
		newCheckCommand(),
		newDemoCommand(),
		newDiscoverCommand(),
		newManualCommand(),
		newQueryCommand(),
		newPerfqueryCommand(),
		newReportCommand(),
		newSimCommand(),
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
	if err == nil {
		return 0
	}
	exit := exitError{status: 1, cause: err}
	errors.As(err, &exit)
	if exit.cause != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", command.CommandPath(), exit.cause)
	}
	return exit.status
}
