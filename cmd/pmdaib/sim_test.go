package main

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

// simProcess is `pmdaib sim`, running.
type simProcess struct {
	ibtest.Fabric
	cmd     *exec.Cmd
	console io.WriteCloser
	output  *bufio.Scanner
}

func startSimProcess(t *testing.T, args ...string) simProcess {
	testenv.Slow(t)
	s := simProcess{Fabric: ibtest.Socket(t, ibtest.SocketName())}
	s.cmd = s.PmdaibCommand(append([]string{"sim"}, args...)...)
	stdout, err := s.cmd.StdoutPipe()
	require.NoError(t, err)
	s.console, err = s.cmd.StdinPipe()
	require.NoError(t, err)
	s.output = bufio.NewScanner(stdout)
	require.NoError(t, s.cmd.Start())
	return s
}

func (s simProcess) line() string {
	s.output.Scan()
	return s.output.Text()
}

func TestSimServesAFileAndOutlivesItsConsole(t *testing.T) {
	s := startSimProcess(t, ibtest.SmallTopology(), "--load", "50%", "--model", "wide-traffic")
	require.Contains(t, s.line(), "Simulating 6 nodes and 6 cables")
	fmt.Fprintln(s.console, "add leaf2:1 SymbolErrorCounter 3")
	require.Equal(t, "ok", s.line())
	require.NoError(t, s.console.Close())

	assert.Equal(t, "3", ibtest.Fields(s.Run("perfquery", "2", "1"))["SymbolErrorCounter"])
	extended := s.At("node4").Run("perfquery", "-x")
	assert.Contains(t, extended, "Lid 14 port 1 (CapMask: 0x1200")
	assert.NotEqual(t, "0", ibtest.Fields(extended)["PortXmitData"])

	second := s.Pmdaib("sim")
	assert.Equal(t, 1, second.Status)
	assert.Contains(t, second.Stderr, "already in use")
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, s.cmd.Wait())
}

func TestSimPlantsWhatItSays(t *testing.T) {
	s := startSimProcess(t, "--nodes", "100", "--plant")
	_, bad, _ := strings.Cut(s.line(), "a bad cable at ")
	node, _, _ := strings.Cut(bad, ":")
	require.Contains(t, s.line(), "Simulating 100 nodes")
	assert.Regexp(t, `"`+node+`" lid \d+ 1xHDR`, s.Run("ibnetdiscover"))
	fmt.Fprintln(s.console, "quit")
	assert.NoError(t, s.cmd.Wait())
}

func TestSimRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"--nodes 48001":     "2 to 48000 nodes",
		"--nodes 0":         "2 to 48000 nodes",
		"--nodes 9 a.topo":  "not both",
		"--irregular":       "needs --nodes",
		"--loss 0.05":       "--loss: ",
		"--round-trip 200":  "--round-trip: ",
		"--model future":    "--model: ",
		"--nodes 2 --plant": "three cables",
		"missing.topo":      "no such file",
	} {
		command := newSimCommand()
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		command.SetArgs(append(strings.Fields(args), "--ibsim", ibtest.SocketName()))
		assert.ErrorContains(t, command.Execute(), want, args)
	}
}
