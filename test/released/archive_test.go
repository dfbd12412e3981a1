package released_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/pcptest"
)

// These describe the released archive.
const (
	releasedHost    = "collector1"
	releasedMetrics = 387
	releasedSamples = 3
)

func releasedArchive() string { return sample("archive", "archive") }

// descriptors returns each metric's PMID, type, instance domain, semantics and units, by its name.
func descriptors(p *pcptest.PMCD, archive string) map[string]string {
	all := map[string]string{}
	for block := range strings.SplitSeq(strings.TrimSpace(p.Run("pminfo", "-dm", "-a", archive, "infiniband")), "\n\n") {
		name, descriptor, _ := strings.Cut(block, " ")
		all[name] = descriptor
	}
	return all
}

// countNodeSamples counts the records of an archive that know the fabric's 17 nodes.
func countNodeSamples(p *pcptest.PMCD, archive string) int {
	return strings.Count(p.Run("pmdumplog", archive, "infiniband.fabric.nodes"), `"`+localPort+`"] value 17`)
}

func TestTheReleasedArchiveReplays(t *testing.T) {
	p := pcptest.New(t)
	assert.Empty(t, p.Run("pmlogcheck", releasedArchive()))
	assert.Equal(t, releasedSamples, countNodeSamples(p, releasedArchive()))

	// leaf1:7 was made to count five errors a second.
	rates := p.Run("pmval", "-a", releasedArchive(), "-S", "+0.5", "-t", "3", "-f", "0",
		"-i", "0x0002c90300000300:7", "infiniband.fabric.port.total.errors.symbol")
	assert.Regexp(t, `(?m)^[\d:.]+ +5 *$`, rates)
}

func TestTheReleasedArchiveMergesWithTodays(t *testing.T) {
	const samples = 2
	c := upgraded(t)
	c.start()
	dir := t.TempDir()
	config, today, merged := filepath.Join(dir, "config"), filepath.Join(dir, "today"), filepath.Join(dir, "merged")
	require.NoError(t, os.WriteFile(config, []byte("log mandatory on 1 sec { infiniband }\n"), 0o644))
	// pmlogextract joins only archives of one host.
	c.Run("pmlogger", "-H", releasedHost, "-c", config, "-s", strconv.Itoa(samples), "-l", "-", today)

	released, current := descriptors(c.PMCD, releasedArchive()), descriptors(c.PMCD, today)
	require.Len(t, released, releasedMetrics)
	for name, descriptor := range released {
		assert.Equal(t, descriptor, current[name], name)
	}

	c.Run("pmlogextract", releasedArchive(), today, merged)
	assert.Empty(t, c.Run("pmlogcheck", merged))
	assert.Equal(t, current, descriptors(c.PMCD, merged))
	assert.Equal(t, releasedSamples+samples, countNodeSamples(c.PMCD, merged))
}
