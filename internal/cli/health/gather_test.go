package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	served "pmdaib/internal/serve/health"
)

func TestAPortIsLeftToTheCollectorThatKnowsItsLink(t *testing.T) {
	port, other := finding.End{GUID: 2, Port: 5, Name: "leaf"}, finding.End{GUID: 2, Port: 6, Name: "leaf"}
	list := &finding.Finding{
		ID: finding.ListID(finding.LinkDown), Kind: finding.LinkDown, Severity: finding.Warning, Text: "both",
		Ends: []finding.End{port, other}, Evidence: []finding.Figure{{Name: "far_ends_unknown", Value: 2}},
	}
	for name, test := range map[string]struct {
		link finding.Finding
		want string
	}{
		"while that reports it":    {finding.Finding{}, "The link at leaf port 6 is down, and has been up."},
		"unless only that mutes":   {finding.Finding{Muted: true}, "both"},
		"unless that has ended it": {finding.Finding{Until: new(time.Now())}, "both"},
	} {
		link := &test.link
		link.ID, link.Kind, link.Severity, link.Ends = "link_down/1", finding.LinkDown, finding.Critical, []finding.End{port, {GUID: 1, Port: 1}}
		report, err := combine([]*served.Answer{{Findings: []*finding.Finding{list}}, {Findings: []*finding.Finding{link}}}, Question{})
		require.NoError(t, err)
		require.Len(t, report.Findings, 2, name)
		assert.ElementsMatch(t, []string{"", test.want}, []string{report.Findings[0].Text, report.Findings[1].Text}, name)
	}
}
