package findings

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// expectNoNews requires one list to be all that is open, with so many ports and no news since it was seen before.
func (s *site) expectNoNews(before *finding.Finding, ports int) *finding.Finding {
	s.Helper()
	list := s.expect(before.ID)[0]
	require.Len(s, list.Ends, ports)
	assert.Equal(s, before.BecameNews().UTC(), list.BecameNews().UTC())
	return list
}

// expectJoined requires one list to be all that is open, and to be news for the sake of one port.
func (s *site) expectJoined(before *finding.Finding, port string) *finding.Finding {
	s.Helper()
	list := s.expect(before.ID)[0]
	require.True(s, list.BecameNews().After(before.BecameNews()), "it is no news")
	assert.Equal(s, []string{port}, namesOf(list.Joined.Ends))
	assert.Equal(s, port, list.Ends[0].String())
	assert.True(s, list.Ends[0].Since.After(list.Since))
	assert.WithinDuration(s, list.Since, list.Ends[len(list.Ends)-1].Since, 0)
	return list
}

func TestAListIsNewsWhenAPortJoinsAndNotWhenOneLeaves(t *testing.T) {
	testenv.Slow(t)
	run(t, "of ports that were down before", sim.Small, func(s *site) {
		s.pull("leaf1:2")
		s.pull("leaf1:3")
		s.collect()
		list := s.expect(finding.ListID(finding.LinkDown))[0]
		s.fabric.Port("leaf3:5").Add(mad.LinkDowned, 1)
		s.collect("rediscover = 30s")
		list = s.expectJoined(list, "leaf3 port 5")
		assert.Equal(s, 1, s.collectors[0].findingsLog.FilterMessage("warning finding").Len())
		s.collect("rediscover = 30s")
		s.expectNoNews(list, 3)
		for i, port := range []string{"leaf1:2", "leaf1:3"} {
			s.fabric.Port(port).Restore()
			time.Sleep(time.Minute)
			s.expectNoNews(list, 2-i)
		}
		assert.Equal(s, "The link at leaf3 port 5 is down, and has been up.", s.open()[0].Text)
	})
	run(t, "but not for the port that was a finding by itself", sim.Small, func(s *site) {
		s.pull("leaf1:2")
		s.collect()
		alone := s.open()[0]
		s.fabric.Port("leaf3:5").Add(mad.LinkDowned, 1)
		s.collect()
		list := s.expect(finding.ListID(finding.LinkDown))[0]
		assert.Equal(s, []string{"leaf3 port 5"}, namesOf(list.Joined.Ends))
		assert.WithinDuration(s, alone.Since, list.Ends[1].Since, 0)
	})
	run(t, "but a muted port only once its mute has ended", sim.Small, func(s *site) {
		s.pull("leaf1:2")
		s.pull("leaf1:3")
		s.collect()
		list := s.expect(finding.ListID(finding.LinkDown))[0]
		_, err := health.Mute([]*health.Watcher{s.collectors[0].Watcher}, health.MuteRequest{Targets: []string{"leaf3"}, For: time.Minute, Reason: "work"})
		require.NoError(s, err)
		s.fabric.Port("leaf3:5").Add(mad.LinkDowned, 1)
		s.collect()
		assert.True(s, s.expectNoNews(list, 3).Ends[0].Muted)
		time.Sleep(time.Minute)
		s.expectJoined(list, "leaf3 port 5")
	})
	run(t, "with more ports than it can list", sim.Small, func(s *site) {
		s.addManyFormerLinks()
		s.collect("rediscover = 30s")
		list := s.expect(finding.ListID(finding.LinkDown))[0]
		s.fabric.AddNode(sim.NodeSpec{Name: "late"}).Port(1).Connect(s.fabric.Port("wide0:1"))
		time.Sleep(time.Minute)
		assert.Contains(s, s.expectNoNews(list, finding.MaxBehind).Text, "1,049 ports")
		s.collect("rediscover = 30s")
		time.Sleep(sweep)
		list = s.expectNoNews(list, finding.MaxBehind)
		assert.Contains(s, list.Text, "1,049 ports")
		assert.WithinDuration(s, list.Since, list.Ends[0].Since, 0)
	})
	run(t, "and is muted only if the ports that it has no room for are too", sim.Small, func(s *site) {
		s.addManyFormerLinks()
		s.collect()
		watchers := []*health.Watcher{s.collectors[0].Watcher}
		targets := []string{"wide[0-3]"}
		for port := range 209 {
			targets = append(targets, fmt.Sprint("wide4:", port+1))
		}
		for _, muted := range []bool{false, true} {
			_, err := health.Mute(watchers, health.MuteRequest{Targets: targets, For: time.Hour, Reason: "work"})
			require.NoError(s, err)
			time.Sleep(sweep)
			assert.Equal(s, muted, s.expect(finding.ListID(finding.LinkDown))[0].Muted)
			targets = []string{"wide4:210"}
		}
	})
	run(t, "of silent ports", sim.Small, func(s *site) {
		hang := func(name, at string) *sim.Node {
			host := s.fabric.AddNode(sim.NodeSpec{Name: name})
			host.SetSilence(sim.Silent)
			host.Port(1).Connect(s.fabric.Port(at))
			return host
		}
		first, second := hang("first", "spine1:4"), hang("second", "spine2:4")
		s.collect("rediscover = 30s")
		time.Sleep(sweep)
		list := s.expect(finding.ListID(finding.NodeSilent))[0]
		booting := hang("booting", "spine2:6")
		s.collect("rediscover = 30s")
		s.expectNoNews(list, 2) // A port must be silent for as long to join as to be a finding by itself.
		booting.SetSilence(sim.Answers)
		s.collect("rediscover = 30s")
		hang("third", "spine2:5")
		time.Sleep(time.Minute)
		list = s.expectJoined(list, "spine2 port 5")
		s.collect("rediscover = 30s")
		time.Sleep(sweep)
		s.expectNoNews(list, 3)
		for i, host := range []*sim.Node{first, second} {
			host.SetSilence(sim.Answers)
			time.Sleep(2 * time.Minute)
			s.expectNoNews(list, 2-i)
		}
	})
}

func TestAQuestionFindsThePortsThatAListHasNoRoomFor(t *testing.T) {
	run(t, "while it is open, and in the history", sim.Small, func(s *site) {
		s.addManyFormerLinks()
		s.collect()
		question, began := health.Question{Nodes: []string{"wide4:210"}}, time.Now()
		require.NotContains(s, namesOf(s.open()[0].Ends), "wide4 port 210")
		assert.Len(s, s.ask(question).Findings, 1)
		assert.Len(s, s.collectors[0].Links([]health.Link{{readtest.PlaceOf(s.fabric.Port("wide4:210"))}})[0].Findings, 1)
		s.acceptBaseline()
		time.Sleep(sweep)
		s.expect()
		question.Since = began
		assert.Len(s, s.ask(question).Findings, 1)
	})
}

func TestAQuestionFindsEveryNodeThatIsCutOff(t *testing.T) {
	testenv.Slow(t)
	run(t, "with more than a finding lists", sim.Small, func(s *site) {
		const switches, hosts = 5, 210
		gate := s.fabric.AddNode(sim.NodeSpec{Name: "gate", Type: mad.NodeSwitch, Ports: switches + 2})
		gate.Port(switches + 1).Connect(s.fabric.Port("spine1:4"))
		gate.Port(switches + 2).Connect(s.fabric.Port("spine2:4"))
		for i := range switches {
			wide := s.fabric.AddNode(sim.NodeSpec{Name: fmt.Sprint("wide", i), Type: mad.NodeSwitch, Ports: hosts + 1})
			wide.Port(hosts + 1).Connect(gate.Port(i + 1))
			for port := range hosts {
				s.fabric.AddNode(sim.NodeSpec{Name: fmt.Sprintf("host%04d", i*hosts+port)}).Port(1).Connect(wide.Port(port + 1))
			}
		}
		s.collect()
		time.Sleep(sweep)
		began := time.Now()
		gate.PowerOff()
		time.Sleep(time.Minute)
		require.Len(s, s.open()[0].Behind, finding.MaxBehind)
		question := health.Question{Nodes: []string{"host1049"}}
		assert.Len(s, s.ask(question).Findings, 1)
		s.acceptBaseline()
		time.Sleep(sweep)
		s.expect()
		question.Since = began
		assert.Len(s, s.ask(question).Findings, 1)
	})
}

func TestAQuestionFindsAPortOfAListOnlyWhileItWasThere(t *testing.T) {
	run(t, "while the list is open, and in the history", sim.Small, func(s *site) {
		s.pull("leaf1:2")
		s.pull("leaf1:3")
		s.collect()
		began := time.Now()
		time.Sleep(sweep)
		early := time.Now()
		time.Sleep(sweep)
		s.fabric.Port("leaf3:5").Add(mad.LinkDowned, 1)
		s.collect("rediscover = 30s")
		opened := s.opened()
		s.fabric.Port("leaf1:2").Restore()
		time.Sleep(time.Minute)
		late := time.Now()
		require.Len(s, s.expect(finding.ListID(finding.LinkDown))[0].Ends, 2)
		assert.Equal(s, opened, s.opened())
		for range 2 {
			count := func(port string, since, until time.Time) int {
				return len(s.ask(health.Question{Nodes: []string{port}, Since: since, Until: until}).Findings)
			}
			assert.Equal(s, 1, count("leaf1:2", began, early), "before it left")
			assert.Zero(s, count("leaf1:2", late, late), "after it left")
			assert.Zero(s, count("leaf3:5", began, early), "before it joined")
			assert.Equal(s, 1, count("leaf3:5", late, late), "after it joined")
			s.acceptBaseline()
			time.Sleep(sweep)
			s.expect()
		}
	})
}

func TestAQuestionFindsEveryHostThatIsHeldUp(t *testing.T) {
	testenv.Slow(t)
	run(t, "with more than a finding lists", sim.Small, func(s *site) {
		const switches, hosts = 5, 210
		s.fabric.SetLoad(0)
		var senders []*sim.Port
		for i := range switches {
			wide := s.fabric.AddNode(sim.NodeSpec{Name: fmt.Sprint("wide", i), Type: mad.NodeSwitch, Ports: hosts + 1})
			wide.Port(hosts + 1).Connect(s.fabric.Node("spine1").Port(4 + i))
			for port := range hosts {
				host := s.fabric.AddNode(sim.NodeSpec{Name: fmt.Sprintf("host%04d", i*hosts+port)}).Port(1)
				host.Connect(wide.Port(port + 1))
				senders = append(senders, host)
			}
		}
		s.collect("hold = 1m")
		began, receiver := time.Now(), s.fabric.Port("node06:1")
		flows := s.fabric.StartFlows(sim.Incast(receiver, senders...)...)
		time.Sleep(lasting)
		require.Len(s, s.expect(s.rootIn("spine1"))[0].Behind, finding.MaxBehind)
		require.NotContains(s, namesOf(s.open()[0].Behind), "host1049")
		count := func(since time.Time) int {
			return len(s.ask(health.Question{Nodes: []string{"host1049"}, Since: since}).Findings)
		}
		assert.Equal(s, 1, count(time.Time{}))
		flows.Stop()
		flows = s.fabric.StartFlows(sim.Incast(receiver, senders[:hosts]...)...)
		time.Sleep(lasting)
		freed := time.Now()
		time.Sleep(sweep)
		s.collect("hold = 1m") // They outlast a restart too.
		for range 2 {
			assert.Equal(s, 1, count(began))
			assert.Zero(s, count(freed))
			flows.Stop()
			time.Sleep(time.Minute + lasting)
			s.expect()
		}
	})
}

func TestAPortThatLeavesAListHasOneFindingForTheTimeBeforeIt(t *testing.T) {
	run(t, "when it was a finding by itself", sim.Small, func(s *site) {
		s.pull("leaf1:2")
		s.collect()
		alone, at := s.open()[0], time.Now()
		time.Sleep(sweep)
		s.fabric.Port("leaf3:5").Add(mad.LinkDowned, 1)
		s.collect("rediscover = 30s")
		s.fabric.Port("leaf1:2").Restore()
		time.Sleep(time.Minute)
		require.Len(s, s.expect(finding.ListID(finding.LinkDown))[0].Ends, 1)
		found := s.ask(health.Question{Nodes: []string{"leaf1:2"}, Since: at, Until: at}).Findings
		require.Len(s, found, 1)
		assert.Equal(s, alone.ID, found[0].ID)
	})
}
