// Package program runs another program for its output. The agent is root, so it
// runs none that another user could have changed, and never through a shell.
package program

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

const maxLinks = 40 // as in the kernel

// Call is one run of a program.
type Call struct {
	Path string
	Args []string
	// Env is nil for this process's own.
	Env     []string
	Timeout time.Duration
	// MaxOutput is in bytes, and a whole number of MiB.
	MaxOutput int
}

// Output runs the program, and kills its process group if it passes a limit.
func (c Call) Output(ctx context.Context) ([]byte, error) {
	resolved, err := trustedPath(c.Path)
	if err != nil {
		return nil, fmt.Errorf("is executable, but is not run: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("still running after %v", c.Timeout))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	stdout := &cappedBuffer{limit: c.MaxOutput, overflow: func() {
		abort(fmt.Errorf("output %w: the limit is %d MiB", textfile.ErrTooLarge, c.MaxOutput>>20))
	}}
	stderr := &cappedBuffer{limit: 512, overflow: func() {}}
	command := exec.CommandContext(ctx, resolved, c.Args...)
	command.Args[0] = c.Path // One program may serve several commands, by links.
	command.Env, command.Stdout, command.Stderr = c.Env, stdout, stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second

	err = command.Run()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("its #! line names no program that exists, or ends in a carriage return")
	case errors.Is(err, exec.ErrWaitDelay):
		err = errors.New("left a process running that holds its output open")
	case err != nil && len(stderr.data) > 0:
		err = fmt.Errorf("%w: %q", err, bytes.TrimSpace(stderr.data))
	case err == nil:
		return stdout.data, nil
	}
	return nil, err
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
		if !HasTrustedOwner(info) {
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

// HasTrustedOwner accepts root, and a user who runs pmdaib on files of their own.
func HasTrustedOwner(info fs.FileInfo) bool {
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return owner == 0 || owner == os.Geteuid()
}
