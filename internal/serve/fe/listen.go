package fe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrSocketInUse means that another agent answers on the socket.
var ErrSocketInUse = errors.New("another agent is answering queries there")

// NoGroup keeps a socket to its owner.
const NoGroup = -1

// SocketPath returns where an agent answers, given PCP_RUN_DIR.
func SocketPath(runDir string) string { return filepath.Join(runDir, "pmdaib.socket") }

// ListenUnix listens on a socket that only its owner and a group can open. It
// replaces a socket that a dead agent left, and nothing else.
func ListenUnix(path string, group int) (net.Listener, error) {
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	// The file takes the unbound socket's mode, so it is private from the start.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmodErr)
	}}
	listener, err := private.Listen(context.Background(), "unix", path)
	if err != nil || group == NoGroup {
		return listener, err
	}
	if err := admitGroup(path, group); err != nil {
		listener.Close()
		return nil, fmt.Errorf("opening %s to group %d: %w", path, group, err)
	}
	return listener, nil
}

func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return nil // binding reports what is in the way, if anything
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, unix.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		conn.Close()
	}
	return fmt.Errorf("%s: %w", path, ErrSocketInUse)
}

// admitGroup works through a descriptor: PCP's user can write to the folder,
// and must not get root to change another file by putting a link in its place.
func admitGroup(path string, group int) error {
	file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var info unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &info); err != nil {
		return err
	}
	if info.Mode&unix.S_IFMT != unix.S_IFSOCK || info.Nlink != 1 {
		return errors.New("the socket was replaced")
	}
	pinned := "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
	if err := os.Chown(pinned, -1, group); err != nil {
		return err
	}
	return os.Chmod(pinned, 0o660)
}

// ListenTCP listens on an address, which must be loopback if security is nil.
func ListenTCP(address string, security *tls.Config) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if security == nil && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address, so it needs TLS with client certificates", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	switch {
	case err != nil:
		return nil, err
	case security != nil:
		return tls.NewListener(listener, security), nil
	}
	return listener, nil
}
