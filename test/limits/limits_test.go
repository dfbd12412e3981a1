// Package limits_test gives the real binary input past each limit in
// docs/limits.md. It runs under a memory cap, which it would exceed if it kept
// an endless stream or believed an announced size.
package limits_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pcp/pdu"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

// Caps on RLIMIT_DATA, in MiB. It also counts what the Go runtime maps and never touches.
const (
	usualCap    = 256
	topologyCap = usualCap + fabric.MaxTextSize>>20
)

func capped(mebibytes int, command ...string) []string {
	// Each thread's stack counts too, so their number must not depend on the machine.
	script := fmt.Sprintf(`ulimit -d %d && GOMAXPROCS=2 exec "$@"`, mebibytes<<10)
	return append([]string{"sh", "-c", script, "sh"}, command...)
}

// site is a simulator, and private PCP folders to run the binary in.
type site struct {
	*pcptest.PMCD
	t      *testing.T
	fabric ibtest.Fabric
}

func newSite(t *testing.T) site { return site{pcptest.New(t), t, ibtest.Serve(t, sim.Small())} }

func (s site) command(mebibytes int, stdin io.Reader, args ...string) *exec.Cmd {
	words := capped(mebibytes, append([]string{ibtest.Binary(s.t)}, args...)...)
	ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
	s.t.Cleanup(cancel)
	command := s.Server.Command(ctx, words[0], words[1:]...)
	command.Stdin = stdin
	return command
}

func (s site) refuses(message string, command *exec.Cmd) {
	output, err := command.CombinedOutput()
	require.Error(s.t, err)
	assert.Contains(s.t, string(output), message)
	assert.NotContains(s.t, string(output), "goroutine ", "it crashed")
}

func (s site) startCollector() {
	agent := pcptest.Simulated(s.t, s.fabric)
	agent.Command = capped(usualCap, agent.Command...)
	s.Configure("fabric via ibsim0:1")
	s.Start(agent)
}

// repeater is a stream without end.
type repeater struct {
	text   string
	offset int
}

func endless(unit string) io.Reader { return &repeater{text: strings.Repeat(unit, 1<<15/len(unit))} }

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.offset:])
	r.offset = (r.offset + n) % len(r.text)
	return n, nil
}

// words returns a stream that begins with some numbers, and goes on with zeroes for ever.
func words(order binary.AppendByteOrder, numbers ...uint32) io.Reader {
	var start []byte
	for _, number := range numbers {
		start = order.AppendUint32(start, number)
	}
	return io.MultiReader(bytes.NewReader(start), endless("\x00"))
}

func TestTextPastItsLimitIsRefused(t *testing.T) {
	for _, kind := range []struct {
		name, limit string
		cap         int
		args        []string
	}{
		{"config", "32 MiB", usualCap, []string{"check", "-c"}},
		{"name map", "32 MiB", usualCap, []string{"discover", "--node-name-map"}},
		{"plan", "32 MiB", usualCap, []string{"discover", "--plan"}},
		{"topology", "256 MiB", topologyCap, []string{"discover", "--diff"}},
	} {
		for name, test := range map[string]struct {
			input   io.Reader
			message string
		}{
			"endless lines":       {endless("# comment\r\n"), "/dev/stdin: too large: the limit is " + kind.limit},
			"endless blank lines": {endless("\n"), "/dev/stdin: too large: the limit is " + kind.limit},
			"one endless line":    {endless("x"), "/dev/stdin: too large: the limit is " + kind.limit},
			"one long line":       {io.LimitReader(endless("x"), 1<<20), "/dev/stdin:1: line too large: the limit is 64 KiB"},
		} {
			t.Run(kind.name+"/"+name, func(t *testing.T) {
				s := newSite(t)
				s.refuses(test.message, s.command(kind.cap, test.input, slices.Concat(kind.args, []string{"/dev/stdin", "--ibsim", s.fabric.Name})...))
			})
		}
	}
}

func TestAConfigProgramThatNeverStopsIsRefused(t *testing.T) {
	s := newSite(t)
	program := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\nexec yes\n"), 0o700))
	s.refuses("output too large: the limit is 32 MiB", s.command(usualCap, nil, "check", "-c", program, "--ibsim", s.fabric.Name))
}

func TestOtherInputPastItsLimitIsRefused(t *testing.T) {
	counters := io.MultiReader(strings.NewReader("START_PM_INFO\n"), endless(strings.Repeat("0x0,", 200)+"\n"))
	for name, test := range map[string]struct {
		input         io.Reader
		args, message string
	}{
		"db_csv":   {counters, "discover --load-cache /dev/stdin", "the limit for a db_csv is 1 GiB"},
		"capture":  {endless(" "), "sim --replay /dev/stdin --ibsim " + ibtest.SocketName(), "the limit is 32 MiB"},
		"hostlist": {nil, "health --nodes gpu[0-99999]x[0-99999]", "262144"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.refuses(test.message, s.command(usualCap, test.input, strings.Fields(test.args)...))
		})
	}
}

func TestASqueueThatNeverStopsCostsOnlyTheJobs(t *testing.T) {
	s, folder := newSite(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "squeue"), []byte("#!/bin/sh\nexec yes\n"), 0o700))
	agent := pcptest.Simulated(t, s.fabric)
	agent.Command, agent.Env = capped(2*usualCap, agent.Command...), append(agent.Env, "PATH="+folder+":"+os.Getenv("PATH"))
	s.Configure("fabric via ibsim0:1", "jobs = slurm")
	s.Start(agent)
	s.AwaitLog("output too large: the limit is 64 MiB")
	assert.True(t, testenv.Until(func() bool { return s.command(usualCap, nil, "query", "-o", "groupList").Run() == nil }))
}

func TestAFabricPastItsLimitsIsRefused(t *testing.T) {
	const cacheMagic, cacheVersion = 0x8FE7832B, 1
	nodes := func(count int, format string) io.Reader {
		var text bytes.Buffer
		for i := range count {
			fmt.Fprintf(&text, format, i)
		}
		return &text
	}
	for name, input := range map[string]io.Reader{
		"nodes in text":    nodes(fabric.MaxNodes+1, "Hca 1 \"h%d\"\n"),
		"ports in text":    nodes(fabric.MaxPorts/255+1, "Switch 255 \"s%d\"\n"),
		"nodes in a cache": words(binary.LittleEndian, cacheMagic, cacheVersion, math.MaxUint32, 1),
		"ports in a cache": words(binary.LittleEndian, cacheMagic, cacheVersion, 1, math.MaxUint32),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.refuses("the fabric is too large: the limits are 65536 nodes and 1048576 ports",
				s.command(usualCap, input, "discover", "--load-cache", "/dev/stdin"))
		})
	}
}

func TestAnInstanceCachePastItsLimitIsLeftAlone(t *testing.T) {
	const size = 4 * usualCap << 20
	s := newSite(t)
	path := s.Path("var/config/pmda/91.1")
	require.NoError(t, os.WriteFile(path, nil, 0o644))
	require.NoError(t, os.Truncate(path, size))
	s.startCollector()
	assert.True(t, testenv.Until(func() bool { return s.Info("infiniband.port.lid")["infiniband.port.lid"]["ibsim0:1"] != "" }))
	s.AwaitLog("91.1 is larger than the limit of 128 MiB")
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, size, info.Size())
}

func TestAPDUPastItsLimitFailsAlone(t *testing.T) {
	request := func(kind pdu.Type, size uint32, body ...uint32) io.Reader {
		return io.LimitReader(words(binary.BigEndian, append([]uint32{size, uint32(kind), 0}, body...)...), int64(size))
	}
	s := newSite(t)
	output, err := s.command(usualCap, io.MultiReader(
		request(pdu.Creds, pdu.HeaderSize+8, 1, pdu.Version2),
		request(pdu.Fetch, pmda.MaxRequest+4),
		request(pdu.Fetch, 2*usualCap<<20),
		request(pdu.DescRequest, pdu.HeaderSize+4, uint32(pmda.NewPMID(91, 1, 0))),
	), "--ibsim", s.fabric.Name).Output()
	require.NoError(t, err)

	replies := pdu.NewReader(bytes.NewReader(output), len(output))
	for _, want := range []pdu.Type{pdu.Creds, pdu.Error, pdu.Error, pdu.Desc} {
		reply, err := replies.Next()
		require.NoError(t, err)
		require.Equal(t, want, reply.Type)
		if body := pdu.NewDecoder(reply.Body); want == pdu.Error {
			assert.Equal(t, pmda.ErrTooBig, pmda.Error(body.Int32()))
		}
	}
}

// sendHugeFrame begins a Fabric Executive frame of 4 GiB, and returns why it could not go on.
func sendHugeFrame(conn net.Conn) error {
	const frameMagic = 0x31E0CC01
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(testenv.Patience)); err != nil {
		return err
	}
	_, err := io.Copy(conn, words(binary.BigEndian, frameMagic, math.MaxUint32))
	return err
}

func TestAQueryPastItsLimitDropsOnlyItsClient(t *testing.T) {
	s := newSite(t)
	s.startCollector()
	s.AwaitLog("answering queries")
	conn, err := net.Dial("unix", fe.SocketPath(s.Path("run")))
	require.NoError(t, err)
	require.NotErrorIs(t, sendHugeFrame(conn), os.ErrDeadlineExceeded)
	s.AwaitLog("its size of 4294967295 bytes is outside 80 to 262144")
	assert.True(t, testenv.Until(func() bool { return s.command(usualCap, nil, "query", "-o", "groupList").Run() == nil }))
}

func TestAnAnswerPastItsLimitIsRefused(t *testing.T) {
	s := newSite(t)
	listener, err := net.Listen("unix", fe.SocketPath(s.Path("run")))
	require.NoError(t, err)
	ended := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = sendHugeFrame(conn)
		}
		ended <- err
	}()
	s.refuses("its size of 4294967295 bytes is outside 80 to 536870912", s.command(usualCap, nil, "query", "-o", "groupList"))
	assert.NoError(t, listener.Close())
	assert.NotErrorIs(t, <-ended, os.ErrDeadlineExceeded)
}
