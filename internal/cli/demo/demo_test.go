package demo

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

const nobody = 65534

// show is a copy of the program in a folder of its own, which is also its TMPDIR.
type show struct {
	*exec.Cmd
	t   *testing.T
	dir string
}

// prepare has the demo run far from the checkout, and never as root.
func prepare(t *testing.T, args ...string) show {
	testenv.Slow(t)
	testenv.Tool(t, "pmcd")
	t.Parallel()
	dir, err := os.MkdirTemp("", "demo")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o777))
	program := filepath.Join(dir, "pmdaib")
	require.NoError(t, exec.Command("install", ibtest.Binary(t), program).Run())

	command := exec.CommandContext(t.Context(), program, append([]string{"demo"}, args...)...)
	command.Dir, command.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	command.Env = []string{"TMPDIR=" + dir, "PATH=" + os.Getenv("PATH"), "SIM_HOST=elsewhere"}
	if os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return show{command, t, dir}
}

// startUntil returns the output up to a line with the text, and the rest as a pipe.
func (s show) startUntil(text string) (string, io.ReadCloser) {
	pipe, err := s.StdoutPipe()
	require.NoError(s.t, err)
	s.Stderr = s.Stdout
	require.NoError(s.t, s.Start())
	var output string
	for lines := bufio.NewScanner(pipe); !strings.Contains(output, text); output += lines.Text() + "\n" {
		require.True(s.t, lines.Scan(), output)
	}
	return output, pipe
}

// processes finds the demo and all that it started, by their TMPDIR.
func (s show) processes() (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if environment, _ := os.ReadFile(path); strings.Contains(string(environment), "TMPDIR="+s.dir+"\x00") {
			found = append(found, path)
		}
	}
	return found
}

func (s show) leftovers() []string {
	paths, _ := filepath.Glob(s.dir + "/pmdaib-*")
	return paths
}

func TestTourFindsWhatWasPlanted(t *testing.T) {
	s := prepare(t, "--duration", "4s")
	raw, err := s.CombinedOutput()
	output := string(raw)
	require.NoError(t, err, output)
	assert.Contains(t, output, "SIMULATED")
	after := func(command string) string {
		_, rest, found := strings.Cut(output, command)
		require.True(t, found, "%s in:\n%s", command, output)
		shown, _, _ := strings.Cut(rest, "\n#")
		return shown
	}
	rate := func(metric string) float64 {
		words := strings.Fields(after(metric))
		number, err := strconv.ParseFloat(words[len(words)-1], 64)
		require.NoError(t, err, output)
		return number
	}
	assert.Regexp(t, `^[^$]*\$ pmdaib health\n`, output, "it comes first")
	assert.Positive(t, rate("infiniband.port.in.bytes"))
	assert.InEpsilon(t, 0.97*25e9, rate("infiniband.fabric.port.out.bytes"), 0.5)
	assert.Positive(t, rate("errors.symbol"))
	assert.Positive(t, rate("out.wait"))
	for trouble, order := range map[string]string{"a hot link": "utilhigh", "a bad cable": "integrity", "a congested port": "congestion"} {
		far := regexp.MustCompile(trouble + `.* to (\w+):`).FindStringSubmatch(output)[1]
		assert.Contains(t, after("-c "+order), far)
		if order != "utilhigh" {
			assert.Contains(t, after("$ pmdaib health"), far)
		}
	}

	page := regexp.MustCompile(`Open (\S+) in a browser`).FindStringSubmatch(output)[1]
	assert.Equal(t, []string{page}, s.leftovers())
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, string(html), "</html>")
	assert.Empty(t, s.processes())
}

func TestKeptDemoAnswersItsOwnSuggestions(t *testing.T) {
	s := prepare(t, "--duration", "1s", "--keep")
	output, _ := s.startUntil("perfquery --ibsim")
	_, suggestions, _ := strings.Cut(output, "try:")
	for line := range strings.Lines(strings.TrimSpace(suggestions)) {
		answer, err := exec.Command("sh", "-c", strings.Replace(line, "pmval", "pmval -s 1", 1)).CombinedOutput()
		assert.NoError(t, err, "%s%s", line, answer)
		assert.NotEmpty(t, answer, line)
	}
	for path, want := range map[string]string{"/": "</html>", "/metrics": `\ninfiniband_finding_severity\{.*kind="link_errors"`} {
		response, err := http.Get(strings.TrimSpace(regexp.MustCompile(`http://127.0.0.1:\d+` + path + `\n`).FindString(output)))
		require.NoError(t, err, output)
		page, err := io.ReadAll(response.Body)
		response.Body.Close()
		require.NoError(t, err)
		assert.Regexp(t, want, string(page))
	}

	require.NoError(t, s.Process.Signal(os.Interrupt))
	require.NoError(t, s.Wait())
	assert.Len(t, s.leftovers(), 1, "the page")
	assert.Empty(t, s.processes())
}

func TestNothingOutlivesTheDemo(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
		t.Run(fmt.Sprint(signal), func(t *testing.T) {
			s := prepare(t, "--duration", "1h")
			_, rest := s.startUntil("$ pmval")
			require.Eventually(t, func() bool { return len(s.processes()) == 4 }, time.Minute, 10*time.Millisecond, "the demo, pmcd, the agent and pmval")
			require.NoError(t, syscall.Kill(-s.Process.Pid, signal)) // to the group, as from a terminal
			lastWords, _ := io.ReadAll(rest)
			if err := s.Wait(); signal != syscall.SIGKILL {
				assert.NoError(t, err, "%s", lastWords)
				assert.Empty(t, s.leftovers())
			}
			assert.Eventually(t, func() bool { return len(s.processes()) == 0 }, time.Minute, 10*time.Millisecond)
		})
	}
}

func TestClosedPipeCleansUp(t *testing.T) {
	s := prepare(t, "--duration", "4s")
	_, pipe := s.startUntil("SIMULATED")
	require.NoError(t, pipe.Close())
	_ = s.Wait() // either pmval or the demo may notice first
	assert.Empty(t, s.leftovers())
	assert.Empty(t, s.processes())
}

func TestWithoutPCP(t *testing.T) {
	t.Setenv("PCP_CONF", filepath.Join(t.TempDir(), "pcp.conf"))
	assert.ErrorContains(t, Run(t.Context(), Options{}, io.Discard), "apt install pcp")

	require.NoError(t, os.WriteFile(os.Getenv("PCP_CONF"), []byte("PCP_VAR_DIR=/absent\nPCP_BINADM_DIR=/absent\n"), 0o600))
	assert.ErrorContains(t, Run(t.Context(), Options{}, io.Discard), "/absent/pmcd is missing")
}
