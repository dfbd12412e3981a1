package config

import (
	"bytes"
	"context"
	"errors"
	"syscall"
	"time"

	"pmdaib/internal/program"
	"pmdaib/internal/text/textfile"
)

const programTimeout = 30 * time.Second

// runProgram reads the output of an executable config.
func runProgram(ctx context.Context, path string) (*textfile.File, error) {
	output, err := program.Call{Path: path, Timeout: programTimeout, MaxOutput: MaxSize}.Output(ctx)
	if errors.Is(err, syscall.ENOEXEC) {
		err = errors.New("is executable but does not start with #!: add that line to a script, or chmod -x a plain config")
	}
	if err != nil {
		return nil, &textfile.Error{File: path, Cause: err}
	}
	return textfile.Read(path, bytes.NewReader(output), MaxSize)
}
