package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"pmdaib/internal/text/textfile"
)

const (
	programTimeout = 30 * time.Second
	maxLinks       = 40 // as in the kernel
)

// runProgram reads the output of an executable config.
func runProgram(ctx context.Context, path string) (*textfile.File, error) {
	program, err := trustedPath(path)
	if err != nil {
		return nil, &textfile.Error{File: path, Cause: fmt.Errorf("is executable, but is not run: %w", err)}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, programTimeout, fmt.Errorf("still running after %v", programTimeout))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	stdout := &cappedBuffer{limit: MaxSize, overflow: func() {
		abort(fmt.Errorf("output %w: the limit is %d MiB", textfile.ErrTooLarge, MaxSize>>20))
	}}
	stderr := &cappedBuffer{limit: 512, overflow: func() {}}
	command := exec.CommandContext(ctx, program)
	command.Stdout, command.Stderr = stdout, stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second

	err = command.Run()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, syscall.ENOEXEC):
		err = errors.New("is executable but does not start with #!: add that line to a script, or chmod -x a plain config")
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("its #! line names no program that exists, or ends in a carriage return")
	case errors.Is(err, exec.ErrWaitDelay):
		err = errors.New("left a process running that holds its output open")
	case err != nil && len(stderr.data) > 0:
		err = fmt.Errorf("%w: %q", err, bytes.TrimSpace(stderr.data))
	case err == nil:
		return textfile.Read(path, bytes.NewReader(stdout.data), MaxSize)
	}
	return nil, &textfile.Error{File: path, Cause: err}
}

// cappedBuffer keeps the start of what is written to it.
type cappedBuffer struct {
	data     []byte
	limit    int
	overflow func()
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	room := b.limit - len(b.data)
	if len(p) > room {
		b.overflow()
	}
	b.data = append(b.data, p[:min(len(p), room)]...)
	return len(p), nil
}

// trustedPath resolves path as the kernel would, one name at a time, and fails
// if another user could change the file or any step on the way to it. Nothing
// can then be swapped between this check and the file's use.
func trustedPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + "/" + path // filepath.Join would drop a link that ".." follows.
	}
	resolved, links := "/", 0
	for pending := strings.Split(path, "/"); len(pending) > 0; {
		next := filepath.Join(resolved, pending[0])
		pending = pending[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", err
		}
		if !hasTrustedOwner(info) {
			return "", fmt.Errorf("%s does not belong to root", next)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			// In a sticky folder, others cannot replace what they do not own.
			sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0
			if info.Mode()&0o022 != 0 && !sticky {
				return "", fmt.Errorf("users other than root can write to %s", next)
			}
			resolved = next
			continue
		}
		links++
		if links > maxLinks {
			return "", syscall.ELOOP
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return resolved, nil
}

// hasTrustedOwner accepts root, and a user who runs pmdaib on files of their own.
func hasTrustedOwner(info fs.FileInfo) bool {
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return owner == 0 || owner == os.Geteuid()
}
