package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"pmdaib/internal/finding"
)

// A subcommand that fails exits with statusFailed, with two exceptions. One whose
// status is a verdict on the fabric must not let a failure pass for one, and one that
// stands in for a tool of infiniband-diags has that tool's statuses.
const (
	statusFailed       = 1
	statusCouldNotTell = int(finding.Unknown)
	statusDiagsMisused = 2
	statusDiagsFailed  = 255
)

// exitError ends the program with a given status. A nil cause prints nothing.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

// withStatus gives an error a status, unless it is nil or has one.
func withStatus(status int, err error) error {
	if _, hasStatus := errors.AsType[exitError](err); err == nil || hasStatus {
		return err
	}
	return exitError{status, err}
}

// setStatuses says how a subcommand exits if it is misused, and if it fails.
func setStatuses(command *cobra.Command, misused, failed int) {
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return withStatus(misused, err) })
	if check := command.Args; check != nil {
		command.Args = func(command *cobra.Command, args []string) error { return withStatus(misused, check(command, args)) }
	}
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error { return withStatus(failed, run(command, args)) }
}

// exitOf returns how the program ends after a subcommand has returned an error, or nil.
func exitOf(err error) exitError {
	exit, _ := errors.AsType[exitError](withStatus(statusFailed, err))
	return exit
}
