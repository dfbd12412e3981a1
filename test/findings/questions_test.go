package findings

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestHistoryAnswersWeeksAfterARestart(t *testing.T) {
	run(t, "a night", sim.Small, func(s *site) {
		pulled, noisy := s.fabric.Port("leaf3:1"), s.fabric.Port("leaf2:2")
		down, errors := linkID(finding.LinkDown, pulled), linkID(finding.LinkErrors, noisy)
		midnight := time.Now()
		at := func(minutes int) time.Time { return midnight.Add(time.Duration(minutes) * time.Minute) }
		between := func(since, until int) *health.Answer {
			return s.ask(health.Question{Since: at(since), Until: at(until)})
		}
		s.collect()
		time.Sleep(time.Until(at(2)))
		pulled.Pull()
		time.Sleep(time.Until(at(3)))
		pulled.Restore()
		time.Sleep(time.Until(at(5)))
		noisy.Add(mad.SymbolErrors, 20)
		time.Sleep(time.Until(at(6)))
		noisy.Add(mad.SymbolErrors, 2000)
		time.Sleep(time.Until(at(12)))
		s.collectors[0].stop()
		time.Sleep(21 * 24 * time.Hour)
		s.collect()

		assert.Equal(s, []string{down, errors}, idsOf(between(1, 11).Findings))
		first := between(1, 4)
		require.Equal(s, []string{down}, idsOf(first.Findings))
		assert.Equal(s, finding.Verdict(finding.Critical), first.Verdict)
		assert.WithinDuration(s, at(2), first.Findings[0].Since, promptly)
		assert.WithinDuration(s, at(3), *first.Findings[0].Until, promptly)
		changes := between(5, 6).Findings[0].Changes
		require.Len(s, changes, 2)
		assert.Equal(s, []finding.Severity{finding.Warning, finding.Critical}, []finding.Severity{changes[0].Severity, changes[1].Severity})

		assert.NotEmpty(s, first.Findings[0].Advice)
		assert.Equal(s, finding.Healthy, between(10, 11).Verdict)
		assert.Equal(s, finding.Unknown, between(60, 120).Verdict, "nothing was watching")
		assert.Equal(s, finding.Verdict(finding.Warning), between(10, 120).Verdict)
		assert.Equal(s, finding.Unknown, between(-60, -30).Verdict, "before the first start")
		assert.Equal(s, []string{down}, idsOf(s.ask(health.Question{Since: at(1), Until: at(11), Nodes: []string{"node09"}}).Findings))

		s.collect("history = 7d")
		assert.Empty(s, between(1, 11).Findings)
		assert.Equal(s, finding.Unknown, between(1, 4).Verdict)
		assert.Equal(s, finding.Unknown, between(1, 11).Verdict, "the quiet end of a period says nothing of its dropped start")
		assert.Contains(s, between(1, 11).Notes[0], "no longer in the history")
		assert.Equal(s, finding.Healthy, between(10, 11).Verdict)
	})
}

func TestAYoungHistoryIsHealthyUnlessItReplacesADamagedOne(t *testing.T) {
	run(t, "small", sim.Small, func(s *site) {
		lastHour := health.Question{Since: time.Now().Add(-time.Hour)}
		s.collect()
		assert.Equal(s, finding.Healthy, s.ask(lastHour).Verdict)
		assert.Contains(s, s.ask(lastHour).Notes[0], "whole only from")

		s.collectors[0].stop()
		require.NoError(s, os.WriteFile(filepath.Join(s.collectors[0].machine.Dir, "findings"), []byte("damage"), 0o600))
		for range 2 {
			s.collect()
			assert.Equal(s, finding.Unknown, s.ask(lastHour).Verdict)
			assert.Equal(s, finding.Healthy, s.ask(health.Question{Since: time.Now().Add(-time.Second)}).Verdict)
		}
	})
}

func TestAShortAnswerCountsWhatItLeavesOut(t *testing.T) {
	run(t, "open and ended", sim.Small, func(s *site) {
		start := time.Now()
		s.collect()
		for range 3 {
			time.Sleep(hold + promptly)
			for _, port := range s.fabric.LinkedPorts() {
				port.Add(mad.SymbolErrors, 20)
			}
			time.Sleep(promptly)
		}
		s.fabric.Port("leaf3:1").Pull()
		time.Sleep(promptly)
		for since, all := range map[time.Time]int{{}: 19, start: 3 * 19} {
			answer := s.ask(health.Question{Since: since, Most: 2})
			require.Len(s, answer.Findings, 3)
			assert.Equal(s, finding.LinkDown, answer.Findings[0].Kind)
			assert.Equal(s, []finding.Count{{Class: finding.Class{Kind: finding.LinkErrors, Severity: finding.Warning}, Count: all - 2}}, answer.LeftOut)
		}
	})
}

func TestNodesCoverTheirLinksAndThoseAmongThem(t *testing.T) {
	run(t, "the small fabric", sim.Small, func(s *site) {
		f := s.fabric
		own, other, uplink, elsewhere := f.Port("node06:1"), f.Port("node07:1"), f.Port("leaf2:7"), f.Port("leaf3:7")
		ownID, uplinkID, elsewhereID := linkID(finding.LinkDown, own), linkID(finding.LinkDown, uplink), linkID(finding.LinkErrors, elsewhere)
		s.collect()
		for _, port := range []*sim.Port{own, other, uplink} {
			port.Pull()
		}
		elsewhere.Add(mad.SymbolErrors, 100)
		time.Sleep(promptly)
		about := func(nodes ...string) []string { return idsOf(s.ask(health.Question{Nodes: nodes}).Findings) }
		assert.ElementsMatch(s, []string{ownID}, about("node06"))
		assert.ElementsMatch(s, []string{ownID}, about("node[05-06]"), "their traffic stays in their leaf")
		assert.ElementsMatch(s, []string{ownID, uplinkID}, about("node[02,06]"), "a dead link could carry it")
		assert.ElementsMatch(s, []string{elsewhereID}, about("node02", "node09"))
		assert.Empty(s, about("node[02-03]"))
		assert.Empty(s, about("node01"), "one host sends nothing among its own ports")
		assert.Equal(s, []string{"node99"}, s.ask(health.Question{Nodes: []string{"node[02,99]"}}).Unmatched)

		spine := uplink.Node.Port(8).Peer().Node
		f.Port("leaf2:7").Restore()
		time.Sleep(promptly)
		spine.PowerOff()
		time.Sleep(promptly)
		assert.Contains(s, about("node02", "node05"), nodeID(finding.SwitchDown, spine))
		assert.Empty(s, about("node[02-03]"))
	})
	run(t, "hosts behind a dead leaf", sim.Small, func(s *site) {
		s.collect()
		s.fabric.Node("leaf3").PowerOff()
		time.Sleep(promptly)
		assert.Len(s, s.ask(health.Question{Nodes: []string{"node10"}}).Findings, 1)
		assert.Empty(s, s.ask(health.Question{Nodes: []string{"node02", "node05"}}).Findings)
	})
}

func (s *site) mute(request health.MuteRequest) ([]finding.Mute, error) {
	reply, err := health.Mute([]*health.Watcher{s.collectors[0].Watcher}, request)
	return reply.Mutes, err
}

func (s *site) mustMute(length time.Duration, targets ...string) {
	_, err := s.mute(health.MuteRequest{Targets: targets, For: length, Reason: "planned"})
	require.NoError(s, err)
}

func (s *site) unmuted() (ids []string) {
	for _, f := range s.open() {
		if !f.Muted {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

func TestMutes(t *testing.T) {
	for _, target := range []string{"node06", "node[05-06]", "name:node06*", "leaf2:2", "node06:1", "leaf2", "type:switch"} {
		run(t, "either end: "+target, sim.Small, func(s *site) {
			s.collect()
			s.mustMute(time.Hour, target)
			s.fabric.Port("node06:1").Pull()
			time.Sleep(promptly)
			require.Len(s, s.open(), 1)
			assert.Empty(s, s.unmuted())
			assert.Equal(s, finding.Healthy, s.ask(health.Question{}).Verdict)
		})
	}
	run(t, "a switch, across a restart, until it expires", sim.Small, func(s *site) {
		leaf, other, start := s.fabric.Node("leaf3"), s.fabric.Port("leaf2:3"), time.Now()
		otherID := linkID(finding.LinkDown, other)
		s.collect()
		s.mustMute(5*time.Minute, "leaf3", "leaf2:2")
		s.fabric.Node("node10").SetSilence(sim.Silent)
		time.Sleep(promptly)
		require.Len(s, s.open(), 1)
		assert.Empty(s, s.unmuted())
		leaf.PowerOff()
		other.Pull()
		s.collect()
		time.Sleep(promptly)
		assert.Equal(s, []string{otherID}, s.unmuted())
		time.Sleep(5 * time.Minute)
		assert.Contains(s, s.unmuted(), nodeID(finding.SwitchDown, leaf))
		listed, err := s.mute(health.MuteRequest{})
		require.NoError(s, err)
		assert.Empty(s, listed)
		assert.Contains(s, idsOf(s.ask(health.Question{Since: start}).Findings), nodeID(finding.NodeSilent, s.fabric.Node("node10")), "it is still recorded")
	})
	run(t, "ended by number or by target", sim.Small, func(s *site) {
		s.collect()
		s.fabric.Port("node06:1").Pull()
		time.Sleep(promptly)
		s.mustMute(time.Hour, "node06")
		s.mustMute(time.Hour, "leaf2")
		for _, word := range []string{"1", "LEAF2"} {
			assert.Empty(s, s.unmuted())
			ended, err := s.mute(health.MuteRequest{Targets: []string{word}, End: true})
			require.NoError(s, err)
			assert.Len(s, ended, 1)
		}
		assert.Len(s, s.unmuted(), 1)
		assert.Len(s, s.open()[0].Changes, 3)
	})
	run(t, "not the time before", sim.Small, func(s *site) {
		port, start := s.fabric.Port("node06:1"), time.Now()
		s.collect()
		port.Pull()
		time.Sleep(time.Minute)
		s.mustMute(time.Hour, "node06")
		muted := time.Now().Add(time.Second)
		for range 2 {
			time.Sleep(time.Minute)
			assert.Equal(s, finding.Verdict(finding.Critical), s.ask(health.Question{Since: start}).Verdict)
			assert.Equal(s, finding.Healthy, s.ask(health.Question{Since: muted}).Verdict)
			port.Restore()
		}
	})
	run(t, "nor a time when nothing could be seen", sim.Small, func(s *site) {
		s.collect()
		s.mustMute(time.Hour, "leaf1")
		s.fabric.Node("leaf1").PowerOff()
		time.Sleep(5 * time.Minute)
		require.Empty(s, s.unmuted())
		assert.Equal(s, finding.Unknown, s.ask(health.Question{Since: time.Now().Add(-time.Minute)}).Verdict)
	})
	run(t, "never the want of a subnet manager", sim.Small, func(s *site) {
		s.collect()
		s.mustMute(time.Hour, "node01")
		s.fabric.StopSM()
		time.Sleep(promptly)
		assert.Equal(s, []string{"subnet_manager/missing"}, s.unmuted())
	})
	run(t, "refused", sim.Small, func(s *site) {
		s.collect()
		for want, request := range map[string]health.MuteRequest{
			"the fabric has no node99":   {Targets: []string{"node[02,99]"}, For: time.Hour, Reason: "x"},
			"the fabric has no leaf1:99": {Targets: []string{"leaf1:99"}, For: time.Hour, Reason: "x"},
			"must end within 366d":       {Targets: []string{"leaf1"}, Reason: "x"},
			"needs a reason":             {Targets: []string{"leaf1"}, For: time.Hour, Reason: " "},
			"no mute has the number":     {Targets: []string{"7"}, End: true},
		} {
			_, err := s.mute(request)
			assert.ErrorContains(s, err, want)
		}
	})
}
