package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

// The flags that several subcommands have, each as name or name/letter.
const (
	portFlags      = "Ca/C Port/P timeout/t m_key/y m_key-file guid2mkey guid2pmkey guid2vskey pkey-idx ibsim node-name-map "
	askingFlags    = "ipAddr/a hostName/h fabric wait sslParmsFile/T tls-ca tls-cert tls-key tls-any-name "
	sharedFlags    = portFlags + askingFlags + "json csv nodes since until direct"
	queryPortFlags = "Ca Port timeout m_key m_key-file guid2mkey guid2pmkey guid2vskey pkey-idx ibsim node-name-map "
)

// conventions has a row for each subcommand.
var conventions = []struct {
	name, flags     string
	misused, failed int
	// fails is a run that cannot succeed. reads is one that reads the fabric, and asks one that asks a collector.
	fails, reads, asks string
}{
	{"cables", portFlags + askingFlags + "json csv nodes direct", 1, 1, "--ibsim ABSENT", "--direct", " "},
	{"check", "config/c ibsim", 1, 1, "--capture=", "", ""},
	{"demo", "", 1, 1, "", "", ""},
	{"discover", portFlags + "json", 2, 255, "--ibsim ABSENT", " ", ""},
	{"health", portFlags + askingFlags + "json nodes since until direct config/c", 3, 3, "--direct --ibsim ABSENT", "--direct", " "},
	{"jobs", askingFlags + "json csv nodes since until", 1, 1, "-h ABSENT", "", " "},
	{"mute", askingFlags + "json nodes", 1, 1, "-h ABSENT", "", " "},
	{"perfquery", portFlags + "json", 2, 255, "--ibsim ABSENT", "leaf1", ""},
	{"query", queryPortFlags + askingFlags + "json", 1, 1, "-o node --ibsim ABSENT", "-o node", "-o groupList"},
	{"report", askingFlags, 1, 1, "-h ABSENT", "", " "},
	{"sim", "ibsim nodes", 1, 1, "ABSENT", "", ""}, // Its --nodes is a number.
	{"trace", portFlags + askingFlags + "json", 3, 3, "leaf1 leaf2 --ibsim ABSENT", "leaf1 leaf2", ""},
}

// runLine runs a command line in this process, and returns its exit.
func runLine(ctx context.Context, stderr io.Writer, words ...string) exitError {
	root := newRootCommand()
	root.SetOut(io.Discard)
	root.SetErr(stderr)
	root.SetArgs(strings.Fields(strings.Join(words, " ")))
	return exitOf(root.ExecuteContext(ctx))
}

func subcommand(t *testing.T, name string) *cobra.Command {
	command, _, err := newRootCommand().Find([]string{name})
	require.NoError(t, err)
	return command
}

// silentCollector returns the address of a server that takes connections and says nothing.
func silentCollector(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// slowFabric returns the flags for a fabric on which no command ends for a long while.
func slowFabric(t *testing.T, roundTrip time.Duration) string {
	f := sim.Small()
	f.SetRoundTrip(roundTrip)
	return "--timeout 600000 --ibsim " + ibtest.Serve(t, f).Name
}

func TestSubcommandsAgree(t *testing.T) {
	var named []string
	for _, row := range conventions {
		named = append(named, row.name)
		has := func(flag string) bool { return subcommand(t, row.name).Flag(flag) != nil }
		refused := func(t *testing.T, status int, args, cause string) {
			t.Helper()
			exit := runLine(t.Context(), io.Discard, row.name, args)
			assert.Equal(t, status, exit.status, args)
			assert.ErrorContains(t, exit.cause, cause, args)
		}

		t.Run(row.name+"/flags", func(t *testing.T) {
			for form := range strings.FieldsSeq(sharedFlags) {
				name, _, _ := strings.Cut(form, "/")
				listed := slices.ContainsFunc(strings.Fields(row.flags), func(own string) bool { return strings.Split(own, "/")[0] == name })
				assert.Equal(t, listed, has(name), name)
			}
			for form := range strings.FieldsSeq(row.flags) {
				name, letter, _ := strings.Cut(form, "/")
				require.True(t, has(name), name)
				assert.Equal(t, letter, subcommand(t, row.name).Flag(name).Shorthand, name)
			}
		})

		t.Run(row.name+"/statuses", func(t *testing.T) {
			refused(t, row.misused, "--nonsense", "unknown flag")
			if row.fails != "" {
				// Only a server of this test is named, and the files for it are missing.
				absent := strings.NewReplacer("-h ABSENT", "-h "+silentCollector(t)+" --tls-ca "+filepath.Join(t.TempDir(), "absent"), "ABSENT", ibtest.SocketName())
				refused(t, row.failed, absent.Replace(row.fails), "")
			}
		})

		t.Run(row.name+"/values", func(t *testing.T) {
			for _, name := range []string{"wait", "for", "duration"} {
				if flag := subcommand(t, row.name).Flag(name); flag != nil {
					assert.NoError(t, flag.Value.Set("2D"), name)
					assert.Equal(t, "2d", flag.Value.String(), name)
					refused(t, row.misused, "--"+name+" 0s", "above zero")
				}
			}
			if has("nodes") && row.name != "sim" {
				refused(t, row.misused, "--nodes ,", "--nodes names no host")
				refused(t, row.misused, "--nodes gpu[9-1]", "--nodes: ")
			}
			if has("since") {
				refused(t, row.misused, "--since 1h --until 2h", "--until is before --since")
			}
			if has("Ca") && row.asks != "" {
				refused(t, row.misused, row.asks+" --m_key 1 -h "+silentCollector(t), "--m_key ")
			}
		})

		var longRuns []string
		if row.reads != "" {
			longRuns = append(longRuns, row.reads+" "+slowFabric(t, time.Hour))
		}
		if row.asks != "" {
			longRuns = append(longRuns, row.asks+" -h "+silentCollector(t))
		}
		for _, args := range longRuns {
			t.Run(row.name+"/long work", func(t *testing.T) {
				testenv.Slow(t)
				t.Parallel()
				if has("wait") {
					refused(t, row.failed, args+" --wait 300ms", "waited 300ms")
				}
				assertProgress(t, `^\r[a-z ]+: \d`, row.name, args)
			})
		}
	}
	for _, command := range newRootCommand().Commands() {
		assert.True(t, command.Hidden || slices.Contains(named, command.Name()), "%s has no row", command.Name())
	}
}

// assertProgress runs a command on a terminal, and interrupts it once that shows a pattern.
func assertProgress(t *testing.T, pattern string, words ...string) {
	screen, terminal := openTerminal(t)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	go func() {
		defer terminal.Close()
		_ = runLine(ctx, terminal, words...)
	}()
	var shown []byte
	for piece := make([]byte, 256); ; {
		size, err := screen.Read(piece)
		if err != nil {
			break
		}
		shown = append(shown, piece[:size]...)
		if regexp.MustCompile(pattern).Match(shown) {
			interrupt()
		}
	}
	assert.Regexp(t, pattern, string(shown))
	assert.True(t, strings.HasSuffix(string(shown), "\r\x1b[K"), "the line is left behind: %q", shown)
}

func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return screen, terminal
}

func TestADiscoveryCountsItsNodesOnlyOnATerminal(t *testing.T) {
	testenv.Slow(t)
	assertProgress(t, `discovering: [1-9]\d* nodes`, "health --direct", slowFabric(t, 300*time.Millisecond))

	var stderr strings.Builder
	exit := runLine(t.Context(), &stderr, "health --direct --wait 500ms", slowFabric(t, time.Hour))
	assert.ErrorContains(t, exit.cause, "--wait can allow longer")
	assert.Empty(t, stderr.String())
}

func TestNodesAreChosenAsEachSubcommandCan(t *testing.T) {
	f := sim.Small()
	f.Port("node02").Node.Rename("node02 mlx5_0")
	for _, name := range []string{"health", "cables"} {
		root := newRootCommand()
		root.SetOut(io.Discard)
		root.SetErr(io.Discard)
		root.SetArgs([]string{name, "--direct", "--ibsim", ibtest.Serve(t, f).Name, "--nodes", `"node02 mlx5_0"`, "--nodes", "node0[3-4],leaf*"})
		assert.NoError(t, exitOf(root.ExecuteContext(t.Context())).cause, name)
	}
	assert.ErrorContains(t, runLine(t.Context(), io.Discard, "jobs --nodes gpu* -h", silentCollector(t)).cause, "without patterns")
}

// A reading of a large fabric's cables takes minutes.
func TestOnlyACollectorHasALimitByDefault(t *testing.T) {
	var flags collectorFlags
	command := &cobra.Command{RunE: func(command *cobra.Command, _ []string) error {
		_, limited := command.Context().Deadline()
		assert.False(t, limited)
		asking, cancel := flags.limit(command.Context())
		defer cancel()
		_, limited = asking.Deadline()
		assert.True(t, limited)
		return nil
	}}
	flags.addTo(command)
	command.SetArgs([]string{})
	require.NoError(t, command.ExecuteContext(t.Context()))
}
