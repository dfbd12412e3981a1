package site

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// The commands come from the page itself, with seconds in place of its minutes.
func TestTheRecipeForALinksPastTrafficWorks(t *testing.T) {
	t.Parallel()
	s := startCollector(t, healthyFabric(), "")
	s.write("config.pmlogger", strings.Replace(s.pmlogconf(), "fabric-ports:n:", "fabric-ports:y:", 1))
	require.NoError(t, os.Mkdir(s.Path("archives"), 0o755))
	archive := s.record("archives/today", s.pmlogconf(), 10)
	moments := regexp.MustCompile(`(?m)^(\d\d:\d\d:\d\d)\.`).FindAllStringSubmatch(s.run("pmdumplog", "-z", archive, "infiniband.fabric.port.out.bytes"), -1)
	require.Greater(t, len(moments), 6)
	settings := fmt.Sprintf("archives=%s from=@%s to=@%s\n", s.Path("archives"), moments[2][1], moments[len(moments)-1][1])

	page := read(t, filepath.Join(testenv.Root(), "docs/history.md"))
	commands := regexp.MustCompile("```sh\n(.*)\n").FindAllStringSubmatch(page, -1)
	answers := []string{
		`"0x0002c90300000300:1 leaf1"\] value \d+`,
		`(?m)^\d\d:\d\d:\d\d +[1-9][\d.]+ +[1-9][\d.]+$`,
		`(?m)(^\d\d:\d\d:\d\d\.0+ +[1-9]\d+ *\n){2}`,
	}
	require.Len(t, commands, len(answers))
	faster := strings.NewReplacer("-t 5min", "-t 1sec", "-t 50min", "-t 2sec")
	for i, command := range commands {
		assert.Regexp(t, answers[i], s.run("sh", "-c", settings+faster.Replace(command[1])), command[1])
	}
}
