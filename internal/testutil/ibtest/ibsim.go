package ibtest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// Ibsim is a running instance of the real ibsim. Its ports are not active
// until OpenSM has run.
type Ibsim struct {
	Fabric

	cmd      *exec.Cmd
	commands io.Writer
	output   *os.File
	lines    *bufio.Scanner
	log      string
}

// SmallTopology returns the path of a topology file with two HDR switches,
// "leaf1" (LID 1) and "leaf2" (LID 2), joined on ports 7 and 8. Ports 1 and 2
// of leaf1 lead to "node1" and "node2", and those of leaf2 to "node3" and
// "node4", which have LIDs 11 to 14. The default host is node1.
func SmallTopology() string {
	return testenv.Data("fabrics/small.topo")
}

// StartIbsim starts the real ibsim on a topology file.
func StartIbsim(t testing.TB, topology string) *Ibsim {
	t.Helper()
	testenv.Slow(t)
	s := &Ibsim{Fabric: Socket(t, SocketName()), log: filepath.Join(t.TempDir(), "ibsim.log")}
	s.freeSlot = s.disconnect
	s.cmd = command(t, testenv.Tool(t, "ibsim"), append(capacityFlags(t, topology), "-s", topology)...)
	s.cmd.Env = append(os.Environ(), "IBSIM_SOCKNAME="+s.Name)

	log, err := os.Create(s.log)
	require.NoError(t, err)
	output, outputEnd, err := os.Pipe()
	require.NoError(t, err)
	s.output, s.lines = output, bufio.NewScanner(output)
	s.cmd.Stdout, s.cmd.Stderr = outputEnd, log
	s.commands, err = s.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, s.cmd.Start())
	t.Cleanup(func() {
		s.Stop()
		require.NoError(t, output.Close())
	})
	require.NoError(t, outputEnd.Close())
	require.NoError(t, log.Close())

	s.Console("") // The console answers once the sockets are bound.
	return s
}

// capacityFlags sizes ibsim's fixed tables for a topology file.
func capacityFlags(t testing.TB, topology string) []string {
	t.Helper()
	text, err := os.ReadFile(topology)
	require.NoError(t, err)
	nodes, switches, ports := 1, 1, 1
	for line := range strings.Lines(string(text)) {
		var kind string
		var count int
		if _, err := fmt.Sscan(line, &kind, &count); err != nil {
			continue
		}
		nodes, ports = nodes+1, ports+count+1
		if kind == "Switch" {
			switches++
		}
	}
	return []string{"-N", strconv.Itoa(nodes), "-S", strconv.Itoa(switches), "-P", strconv.Itoa(ports), "-L", "49152"}
}

// Stop kills ibsim before the test ends.
func (s *Ibsim) Stop() { kill(s.cmd) }

// Console runs a console command, such as `Unlink "S-…"[1]`, and returns what
// it printed. The console names nodes by ID, never by description.
func (s *Ibsim) Console(format string, args ...any) string {
	s.t.Helper()
	// ibsim echoes comments, which marks the end of the command's output.
	const marker = "#done"
	_, _ = fmt.Fprintf(s.commands, "%s\n%s\nVerbose\n", fmt.Sprintf(format, args...), marker)
	require.NoError(s.t, s.output.SetReadDeadline(time.Now().Add(patience)))
	var output strings.Builder
	for s.lines.Scan() {
		line, _, done := strings.Cut(strings.ReplaceAll(s.lines.Text(), "sim> ", ""), marker)
		output.WriteString(line)
		if done {
			return output.String()
		}
		output.WriteByte('\n')
	}
	log, _ := os.ReadFile(s.log)
	require.FailNow(s.t, "ibsim does not answer", "%v\n%s%s", s.lines.Err(), &output, log)
	return ""
}

// SetCounter sets a counter, such as "PortCounters.SymbolErrorCounter" or
// "PortCountersExtended.PortXmitData", on a port of the node with that ID.
func (s *Ibsim) SetCounter(node string, port int, counter string, value uint64) {
	s.t.Helper()
	output := s.Console(`PerformanceSet "%s"[%d] %s=%d`, node, port, counter, value)
	require.Contains(s.t, output, "has been set")
}

// disconnect frees the slot of a killed client, which ibsim does not notice.
func (s *Ibsim) disconnect(pid int) {
	if s.cmd.ProcessState != nil {
		return
	}
	for line := range strings.Lines(s.Console("Attached")) {
		var slot, owner int
		if _, err := fmt.Sscanf(line, "Client %d: pid %d", &slot, &owner); err == nil && owner == pid {
			s.Console("X %d", slot)
		}
	}
}
