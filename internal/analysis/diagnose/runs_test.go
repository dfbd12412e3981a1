package diagnose

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
)

func TestTheRunOfAnEarlierReleasesFindingGoesOn(t *testing.T) {
	end := finding.End{GUID: 1, Port: 1}
	stored := &finding.Finding{Kind: finding.LinkFlapping, Ends: []finding.End{end}, Evidence: []finding.Figure{{Name: finding.RunName, Value: 7}}}
	tracker := New([]*finding.Finding{stored}, &finding.Memory{At: time.Unix(10_000, 0)})
	assert.EqualValues(t, 7, tracker.counts.runs[end.Place()].Losses.Count)
}
