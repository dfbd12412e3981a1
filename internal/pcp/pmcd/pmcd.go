// Package pmcd runs a private copy of PCP's collector daemon with one agent
// under it. It needs no privilege, listens only on loopback and a Unix socket,
// and writes only inside its own directory.
package pmcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"pmdaib/pmda"
)

const (
	startTimeout = time.Minute
	stopTimeout  = 10 * time.Second
	agentPIDFile = "run/agent.pid"
	// maxSocketPath is the room in a sockaddr_un.
	maxSocketPath = 107
)

// Agent describes the agent to run. The pmcd and mmv agents run beside it.
type Agent struct {
	Name    string // also the top of its namespace, such as "infiniband"
	Domain  int
	Symbol  string // stands for Domain in PMNS, such as "IB"
	PMNS    string // the text of its pmns file
	Command []string
	Env     []string // NAME=VALUE, for the agent alone
}

// Server is a private pmcd. It can be started and stopped many times, and
// keeps its folders and its addresses throughout.
type Server struct {
	dir  string
	pcp  pmda.Config
	env  []string
	port int

	process *os.Process   // nil while stopped
	exited  chan struct{} // closed once process has been reaped
}

// New prepares a pmcd in an empty directory, which the caller later removes.
// Without PCP, the error wraps pmda.ErrNoPCP.
func New(dir string) (*Server, error) {
	pcp, err := pmda.LoadConfig()
	if err != nil {
		return nil, err
	}
	s := &Server{pcp: pcp}
	s.dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if len(s.Socket()) > maxSocketPath || strings.ContainsAny(s.dir, " \t\n#\"") {
		return nil, fmt.Errorf("pmcd cannot run in %q: it needs a short path without spaces, quotes or '#'", s.dir)
	}
	s.port, err = FreePort()
	if err != nil {
		return nil, err
	}
	s.env = []string{"PMCD_PORT=" + strconv.Itoa(s.port)}
	if err := s.makeFolders(); err != nil {
		return nil, fmt.Errorf("preparing pmcd's folders: %w", err)
	}
	return s, nil
}

// FreePort returns a TCP port that nothing on loopback is listening on.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// Path returns a path inside the server's directory, which holds "var"
// (PCP_VAR_DIR), "var/pmdas", "log", "run" and "tmp".
func (s *Server) Path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

// Socket returns the path of the Unix socket.
func (s *Server) Socket() string { return s.Path("run/pmcd.socket") }

// Address returns the TCP address, in the form that a client's -h option takes.
func (s *Server) Address() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// Env returns the variables that point PCP's programs at this server.
func (s *Server) Env() []string { return slices.Clone(s.env) }

// Command returns a command that runs in that environment. A PCP client that
// is given no host uses the Unix socket.
func (s *Server) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd
}

// Start starts pmcd and returns once it has greeted a client, by which time
// the agent has shaken hands or failed to. The context bounds only that wait.
func (s *Server) Start(ctx context.Context, agent Agent) error {
	if s.process != nil {
		return errors.New("pmcd is running already")
	}
	if err := s.configure(agent); err != nil {
		return fmt.Errorf("configuring pmcd: %w", err)
	}
	self, err := user.Current()
	if err != nil {
		return err
	}
	cmd := s.Command(context.WithoutCancel(ctx), filepath.Join(s.pcp.Get("PCP_BINADM_DIR"), "pmcd"),
		"-f", "-A", "-U", self.Username, "-i", "127.0.0.1", "-s", s.Socket(),
		"-c", s.Path("pmcd.conf"), "-n", s.Path("root"), "-l", s.logPath(), "-x", s.logPath(),
		"-q", strconv.Itoa(int(startTimeout.Seconds()/2)))
	cmd.Dir = s.Path("log/pmcd")
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting pmcd: %w", err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says more than the status does
		close(exited)
	}()
	if err := s.awaitGreeting(ctx); err != nil {
		s.Stop()
		return fmt.Errorf("starting pmcd: %w; its log:\n%s", err, s.Log())
	}
	return nil
}

func (s *Server) awaitGreeting(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !s.greets() {
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// greets reports whether pmcd is serving: it listens before it starts agents.
func (s *Server) greets() bool {
	conn, err := net.DialTimeout("unix", s.Socket(), time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(time.Second))
	if err == nil {
		_, err = conn.Read(make([]byte, 64))
	}
	return err == nil
}

// Stop ends pmcd and its agent, if they are running.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	// Either signal fails only when there is nothing left to stop.
	_ = s.process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
	}
	_ = syscall.Kill(-s.process.Pid, syscall.SIGKILL)
	<-s.exited
	s.process = nil
}

// AgentPID returns the process that was last started as the agent.
func (s *Server) AgentPID() (int, error) {
	text, err := os.ReadFile(s.Path(agentPIDFile))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// Log returns pmcd's log, which includes the agent's standard error.
func (s *Server) Log() string {
	text, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *Server) logPath() string { return s.Path("log/pmcd/pmcd.log") }
