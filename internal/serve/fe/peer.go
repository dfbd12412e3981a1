package fe

import (
	"context"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

type rootKey struct{}

// FromRoot reports whether a handler's client is on this host, and is root or the agent's own user.
func FromRoot(ctx context.Context) bool { return ctx.Value(rootKey{}) != nil }

// withPeer has the kernel say who the client is.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	local, isLocal := conn.(*net.UnixConn)
	if !isLocal {
		return ctx
	}
	raw, err := local.SyscallConn()
	if err != nil {
		return ctx
	}
	_ = raw.Control(func(fd uintptr) { // After a failure the client is simply not root.
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) {
			ctx = context.WithValue(ctx, rootKey{}, true)
		}
	})
	return ctx
}
