// Package guides follows the README and each page of docs/guides on a simulated
// fabric, under a private pmcd. It runs each command after a "$ ", again and again
// if need be, until it prints what the page shows. Comments in a page set the scene:
//
//	<!-- config: LINE -->     add a line to the config, before the agent starts
//	<!-- sim: COMMAND -->     type into the simulator's console
//	<!-- job: ID USER NODES NAME -->  have squeue list a job that starts now
//	<!-- await: COMMAND -->   run a shell command until it succeeds
//	<!-- append: FILE -->     add the block that follows to a file
//	<!-- not run: WHY -->     the block that follows needs a whole machine
//
// After a change to the wording of a command, `go test ./test/guides -update` rewrites the pages.
package guides

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim/console"
	"pmdaib/internal/testutil/testenv"
)

var update = flag.Bool("update", false, "replace the output in the pages where it differs")

// once matches the commands that change something, and so must not succeed twice.
var once = regexp.MustCompile(`\bmute .*--(for|end)|\bpmstore |\bpmieconf `)

const (
	// settled is how long -update waits for the output that a page already has.
	settled = 6 * time.Second
	// pause keeps commands that are tried again from starving the agent.
	pause   = 250 * time.Millisecond
	install = "sudo /var/lib/pcp/pmdas/infiniband/Install"
	// wholeMachine is all that a page may mark as not run. test/install covers packages and Install, and nothing covers systemd.
	wholeMachine = `^(make |sudo apt install |sudo systemctl |` + install + `$)`
)

func TestThePagesShowWhatTheirCommandsPrint(t *testing.T) {
	testenv.Slow(t)
	testenv.NeedRoot(t)
	paths, err := filepath.Glob(filepath.Join(testenv.Root(), "docs/guides/*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range append(paths, filepath.Join(testenv.Root(), "README.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			follow(t, path)
		})
	}
}

func follow(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	lines := strings.Split(string(text), "\n")
	steps := parse(lines)
	require.True(t, slices.ContainsFunc(steps, func(s step) bool { return s.verb == prompt }), "the page runs no command")

	m := newMachine(t)
	printed := make([][]string, len(steps))
	for i, s := range steps {
		printed[i] = m.take(s)
	}
	if !*update {
		return
	}
	for i, s := range slices.Backward(steps) {
		if s.verb == prompt && !shows(s.lines, printed[i]) {
			lines = slices.Replace(lines, s.line+1, s.line+1+len(s.lines), printed[i]...)
		}
	}
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
}

// take takes one step, and returns what a command has printed.
func (m *machine) take(s step) []string {
	switch s.verb {
	case prompt:
		return m.expect(s)
	case "await":
		printed, done := m.repeat(s.text, testenv.Patience, func(_ []string, status int) bool { return status == 0 })
		require.True(m, done, "line %d: gave up waiting for %s\n%s", s.line+1, s.text, strings.Join(printed, "\n"))
	case "config":
		m.append(configPath, s.text)
	case "append":
		require.NotEmpty(m, s.lines, "line %d: no block follows", s.line+1)
		m.append(s.text, s.lines...)
	case "sim":
		require.NoError(m, console.Do(m.fabric, s.text, io.Discard), "line %d", s.line+1)
	case "job":
		m.startJob(s.text)
	case notRun:
		require.Regexp(m, wholeMachine, s.text, "line %d: this command can be run", s.line+1)
		require.Empty(m, s.lines, "line %d: nothing checks this output", s.line+1)
		if s.text == install {
			m.startAgent()
		}
	default:
		require.Failf(m, "unknown comment", "line %d: %s", s.line+1, s.verb)
	}
	return nil
}

// expect leaves the exit status to the page, which shows the complaint of a command that fails. A silent one must succeed.
func (m *machine) expect(s step) []string {
	patience := testenv.Patience
	if *update {
		patience = settled
	}
	printed, done := m.repeat(s.text, patience, func(printed []string, status int) bool {
		return shows(s.lines, printed) && (len(printed) > 0 || status == 0)
	})
	if !done && !*update {
		require.Equal(m, steady(s.lines), steady(printed), "line %d: %s printed:\n%s", s.line+1, s.text, strings.Join(printed, "\n"))
		require.Failf(m, "the command fails", "line %d: %s", s.line+1, s.text)
	}
	return printed
}

func (m *machine) repeat(command string, patience time.Duration, good func(printed []string, status int) bool) (printed []string, done bool) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pause) {
		var status int
		printed, status = m.run(command)
		if good(printed, status) {
			return printed, true
		}
		if status == 0 && once.MatchString(command) {
			break
		}
	}
	return printed, false
}
