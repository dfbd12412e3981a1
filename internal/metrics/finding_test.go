package metrics

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/pmda"
)

var epoch = time.Unix(1_800_000_000, 0)

func openFinding(kind finding.Kind, place string, severity finding.Severity, second int) *finding.Finding {
	f := &finding.Finding{ID: string(kind) + "/" + place, Kind: kind, Since: epoch.Add(time.Duration(second) * time.Second), Text: "Something is wrong."}
	return changed(f, severity, false, second)
}

func changed(f *finding.Finding, severity finding.Severity, muted bool, second int) *finding.Finding {
	next := *f
	next.Severity, next.Muted = severity, muted
	next.Changes = append(slices.Clone(f.Changes), finding.Change{At: epoch.Add(time.Duration(second) * time.Second), Severity: severity, Muted: muted})
	return &next
}

func storm(count int) []*finding.Finding {
	var open []*finding.Finding
	for i := range count {
		open = append(open, openFinding(finding.LinkDown, fmt.Sprint(i), finding.Critical, 0))
	}
	return open
}

func boardsOf(open ...*finding.Finding) []namedBoard {
	return []namedBoard{{&diagnose.Board{Open: slices.SortedFunc(slices.Values(open), finding.WorstFirst)}, "mlx5_0:1"}}
}

func everyInstance(int32) bool { return true }

// newsOf returns the IDs that one fetch tells of.
func newsOf(client told, open ...*finding.Finding) (ids []string) {
	boards := boardsOf(open...)
	listed := listFindings(boards, nil)
	news := client.tell(listed, everyInstance)
	client.forgetEnded(listed, boards)
	for _, l := range listed {
		if news[l.instance] != 0 {
			ids = append(ids, l.ID)
		}
	}
	return ids
}

func TestAFindingIsNamedForItsLinkOrElseItsText(t *testing.T) {
	link := openFinding(finding.LinkDown, "0x1:2", finding.Critical, 0)
	link.Ends = []finding.End{{Name: "leaf1", Port: 2, Label: "1/2/1"}, {Name: "\"é\"", Port: 1}}
	listed := listFindings(boardsOf(link, openFinding(finding.Blind, "stale", finding.Warning, 0)), nil)
	assert.Equal(t, "mlx5_0:1/link_down/0x1:2 leaf1 port 1/2/1 - ??? port 1", listed[0].name())
	assert.Equal(t, "mlx5_0:1/blind/stale Something is wrong.", listed[1].name())
}

func TestAFindingKeepsItsNumberWhenOneWithItsHashComesAndGoes(t *testing.T) {
	var first, second *finding.Finding
	places := map[uint32]string{}
	for i := uint64(1); first == nil; i++ {
		place := fmt.Sprintf("%#016x:1", i*0x9e3779b97f4a7c15)
		hash := crc32.ChecksumIEEE([]byte("mlx5_0:1/link_down/"+place)) & math.MaxInt32
		if places[hash] != "" {
			first, second = openFinding(finding.LinkDown, places[hash], finding.Warning, 0), openFinding(finding.LinkDown, place, finding.Critical, 1)
		}
		places[hash] = place
	}
	alone := listFindings(boardsOf(first), nil)
	both := listFindings(boardsOf(first, second), alone)
	assert.Equal(t, alone[0].instance, both[1].instance)
	assert.NotEqual(t, both[0].instance, both[1].instance)
	assert.Equal(t, both[0].instance, listFindings(boardsOf(second), both)[0].instance)
}

func TestKindsOfFindingHaveDistinctNumbers(t *testing.T) {
	numbers := map[int32]bool{}
	for _, kind := range finding.Kinds {
		numbers[findingKindInstance(0, kind)], numbers[findingKindInstance(1, kind)] = true, true
	}
	assert.Len(t, numbers, 2*len(finding.Kinds))
}

func TestAStormIsSummarisedAndALaterWarningIsStillListed(t *testing.T) {
	late := openFinding(finding.Discards, "late", finding.Warning, 5)
	hushed := changed(openFinding(finding.LinkErrors, "hushed", finding.Critical, 6), finding.Critical, true, 7)
	listed := listFindings(boardsOf(append(storm(10_000), late, hushed)...), nil)
	require.Len(t, listed, maxListedFindings+2)
	assert.Equal(t, "link_down/unlisted", listed[0].ID)
	assert.Equal(t, finding.Critical, listed[0].Severity)
	assert.False(t, listed[0].Muted)
	assert.Equal(t, "9001 are not listed", listed[0].Evidence[0].Text)
	assert.Equal(t, "link_errors/unlisted", listed[1].ID)
	assert.True(t, listed[1].Muted)
	assert.Equal(t, late.ID, listed[len(listed)-1].ID)
}

func TestAClientIsToldOnceAndAgainOfWhatIsWorseUnmutedOrBack(t *testing.T) {
	client, f := told{}, openFinding(finding.LinkErrors, "a", finding.Warning, 0)
	news := []string{f.ID}
	assert.Equal(t, news, newsOf(client, f))
	assert.Empty(t, newsOf(client, f))
	assert.Equal(t, news, newsOf(told{}, f), "another client")

	f = changed(f, finding.Critical, false, 1)
	assert.Equal(t, news, newsOf(client, f), "worse")
	f = changed(f, finding.Warning, false, 2)
	assert.Empty(t, newsOf(client, f), "better")
	f = changed(f, finding.Critical, true, 3)
	assert.Empty(t, newsOf(client, f), "muted")
	f = changed(f, finding.Critical, false, 4)
	assert.Equal(t, news, newsOf(client, f), "unmuted")
	f = changed(changed(f, finding.Critical, true, 5), finding.Critical, false, 6)
	assert.Equal(t, news, newsOf(client, f), "muted and unmuted between two fetches")
	assert.Equal(t, news, newsOf(client, openFinding(finding.LinkErrors, "a", finding.Warning, 7)), "ended and back between two fetches")

	assert.Empty(t, newsOf(client))
	assert.Empty(t, client, "what has ended is forgotten")
}

func TestNewsOutsideTheProfileIsKept(t *testing.T) {
	client, listed := told{}, listFindings(boardsOf(storm(1)...), nil)
	assert.Empty(t, client.tell(listed, func(int32) bool { return false }))
	assert.Len(t, client.tell(listed, everyInstance), 1)
}

func TestAStormIsToldInPartsAndNothingTwice(t *testing.T) {
	client, open := told{}, storm(1100)
	var all []string
	for news := newsOf(client, open...); len(news) > 0; news = newsOf(client, open...) {
		assert.LessOrEqual(t, len(news), newsPerFetch)
		all = append(all, news...)
	}
	assert.Equal(t, "link_down/unlisted", all[0])
	assert.Len(t, all, maxListedFindings+1)
	assert.Len(t, client, len(all))

	late := openFinding(finding.LinkDown, "late", finding.Critical, 9)
	assert.Equal(t, []string{late.ID}, newsOf(client, append(open, late)...))
	assert.Empty(t, newsOf(client, open...), "the one that had made room is listed again")
}

func TestFewerAreToldAtOnceIfTheirNamesAreLong(t *testing.T) {
	open := storm(newsPerFetch)
	for _, f := range open {
		f.Ends = slices.Repeat([]finding.End{{Name: fmt.Sprintf("%064d", 0), Port: 1}}, 4)
	}
	client := told{}
	assert.Len(t, newsOf(client, open...), 16)
	assert.Len(t, newsOf(client, open...), newsPerFetch-16)
}

func TestClientsAreForgottenWhenTheyLeaveOrAreTooMany(t *testing.T) {
	m := &Metrics{clients: clients{}}
	steady := pmda.Client{Slot: 1}
	memory := m.clients.recall(steady, epoch)
	const most = maxRemembered / entriesPerClient
	for i := range int32(most + 100) {
		now := epoch.Add(time.Duration(i) * time.Second)
		m.clients.recall(pmda.Client{Slot: 2, Context: i}, now)
		require.Same(t, memory, m.clients.recall(steady, now))
	}
	assert.Len(t, m.clients, most)
	m.Forget(2)
	assert.Equal(t, clients{steady: memory}, m.clients)
}
