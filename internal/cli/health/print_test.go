package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/finding"
)

func TestAStormIsSummarisedAndForeignTextStaysText(t *testing.T) {
	report := &finding.Report{Verdict: finding.Verdict(finding.Critical), Scope: "a fabric", At: time.Now()}
	for i := range 10_000 {
		report.Findings = append(report.Findings, &finding.Finding{Kind: finding.LinkDown, Severity: finding.Critical, Text: fmt.Sprintf("cable %d", i)})
	}
	report.Findings = append(report.Findings, &finding.Finding{Kind: finding.Discards, Severity: finding.Warning, Muted: true, Text: "a\nHEALTHY\x1b[2J"})
	for all, shown := range map[bool]int{false: MostShown, true: 10_000} {
		var out strings.Builder
		require.NoError(t, WriteText(&out, report, all))
		assert.True(t, strings.HasPrefix(out.String(), "CRITICAL: 10001 findings (10000 critical, 1 muted) in a fabric"))
		assert.Equal(t, shown, strings.Count(out.String(), "CRITICAL link_down"))
		assert.Equal(t, !all, strings.Contains(out.String(), "9980 more of kind link_down are left out"))
		assert.Contains(t, out.String(), "\nMUTED discards: a HEALTHY?[2J\n")
	}
}

func TestEachPortOfAListHasItsOwnTime(t *testing.T) {
	joined := time.Unix(1_800_000_000, 0)
	list := &finding.Finding{ID: finding.ListID(finding.LinkDown), Kind: finding.LinkDown, Severity: finding.Warning, Ends: []finding.End{{Port: 1, Since: joined, Muted: true}}}
	var out strings.Builder
	require.NoError(t, WriteText(&out, &finding.Report{Findings: []*finding.Finding{list}}, false))
	assert.Contains(t, out.String(), fmt.Sprintf(":1), since %v, muted\n", rows.Time(joined)))
}

func TestALongListOfPortsIsCutShort(t *testing.T) {
	list := &finding.Finding{ID: finding.ListID(finding.LinkDown), Kind: finding.LinkDown, Severity: finding.Warning, Ends: make([]finding.End, 300)}
	for all, shown := range map[bool]int{false: mostNamed, true: 300} {
		var out strings.Builder
		require.NoError(t, WriteText(&out, &finding.Report{Findings: []*finding.Finding{list}}, all))
		assert.Equal(t, shown, strings.Count(out.String(), "(0x"))
		assert.Equal(t, !all, strings.Contains(out.String(), "260 more, which --all shows"))
	}
}
