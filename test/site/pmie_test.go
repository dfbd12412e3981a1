package site

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

var (
	ruleDefinition = regexp.MustCompile(`(?m)^infiniband\.(\S+) = $`)
	ruleValue      = regexp.MustCompile(`(?m)^infiniband\.(\S+): (true|false|unknown|\?)`)
	alertLine      = regexp.MustCompile(`(?m)^\w{3} \w{3} .{16}: InfiniBand [^:]+:(.*) infiniband\.(\S+) .*$`)
	namedInAlert   = regexp.MustCompile(`\[([^]]*)\]`)
	shellAction    = regexp.MustCompile(`(?m)(?:->|&) shell .*$`)
)

// pmieconf applies commands, and returns the rules that it generates.
func (s *site) pmieconf(commands ...string) string {
	s.t.Helper()
	path := s.Path("config.pmie")
	s.run("pmieconf", "-f", path, "-F")
	for _, command := range commands {
		s.run("pmieconf", append([]string{"-f", path}, strings.Fields(command)...)...)
	}
	return read(s.t, path)
}

func ruleNames(config string) []string {
	var names []string
	for _, match := range ruleDefinition.FindAllStringSubmatch(config, -1) {
		names = append(names, match[1])
	}
	return names
}

type pmie struct {
	*site
	output *transcript
	rules  []string
}

// startPmie evaluates the rules with their own hold-offs, but each second, and
// those for findings more often. Their intervals still differ, which gives pmie
// several contexts. What is meant for the system log is printed instead.
func (s *site) startPmie(commands ...string) pmie {
	s.t.Helper()
	config := s.pmieconf(append([]string{"modify global delta 1sec"}, commands...)...)
	printing := strings.NewReplacer(" syslog ", " print ", "delta = 10 sec;", "delta = 0.3 sec;").Replace(config)
	return pmie{s, s.background("pmie", "-v", "-b", "-c", s.write("printing.pmie", printing)), ruleNames(config)}
}

// values returns what a rule has come to at each sample so far.
func (p pmie) values(rule string) []string {
	var values []string
	for _, match := range ruleValue.FindAllStringSubmatch(p.output.String(), -1) {
		if match[1] == rule {
			values = append(values, match[2])
		}
	}
	return values
}

// awaitFalse waits until pmie has found each rule false, not merely unknown.
func (p pmie) awaitFalse(rules ...string) {
	p.t.Helper()
	for _, rule := range rules {
		p.await(rule+" to be false", func() bool { return slices.Contains(p.values(rule), "false") })
	}
}

// awaitSamples lets pmie evaluate every rule some more times.
func (p pmie) awaitSamples(count int) {
	p.t.Helper()
	const slowRule = "host.discards"
	want := len(p.values(slowRule)) + count
	p.await("more samples", func() bool { return len(p.values(slowRule)) >= want })
}

// messages returns, for each rule, the instances that each of its alerts has named.
func (p pmie) messages() map[string][][]string {
	messages := map[string][][]string{}
	for _, alert := range alertLine.FindAllStringSubmatch(p.output.String(), -1) {
		var named []string
		for _, match := range namedInAlert.FindAllStringSubmatch(alert[1], -1) {
			named = append(named, match[1])
		}
		messages[alert[2]] = append(messages[alert[2]], named)
	}
	return messages
}

// named returns each instance that a rule has named with some text in it, repeats included.
func (p pmie) named(rule, text string) []string {
	return slices.DeleteFunc(slices.Concat(p.messages()[rule]...), func(instance string) bool { return !strings.Contains(instance, text) })
}

func (p pmie) awaitNamed(rule, text string, times int) {
	p.t.Helper()
	p.await(rule+" at "+text, func() bool { return len(p.named(rule, text)) >= times })
}

func TestAPortThatWasNeverCabledRaisesNoAlert(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	leaf := f.Port("leaf2").GUID.String()
	s := startSite(t, f, "unused "+leaf+" 6 via ibsim0:1\nused "+leaf+" 2 via ibsim0:1\n")
	require.Equal(t, "0", s.Info("infiniband.port.up")["infiniband.port.up"]["unused"])

	p := s.startPmie()
	p.awaitFalse("host.link_down")
	assert.Empty(t, p.messages())

	f.Port("leaf2:2").Pull()
	p.awaitNamed("host.link_down", "used", 1)
	assert.Empty(t, p.named("host.link_down", "unused"))
}

func TestAHostWithoutAFabricLineLogsNothing(t *testing.T) {
	t.Parallel()
	p := startSite(t, healthyFabric(), "").startPmie()
	p.awaitFalse(slices.DeleteFunc(p.rules, func(rule string) bool { return strings.HasPrefix(rule, "fabric.") })...)
	for line := range strings.Lines(p.output.String()) {
		if strings.TrimSpace(line) != "" {
			assert.Regexp(t, `^infiniband\.\S+: (false|unknown|\?)`, line)
		}
	}
}

func TestNodeDescriptionsReachNoShellAndForgeNoLine(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	hostile := f.Port("node06")
	hostile.Node.Rename(hostileName)
	s := startCollector(t, f, "")

	config := s.pmieconf("modify global user_action yes", "modify global email_action yes", "modify global pcplog_action yes")
	actions := shellAction.FindAllString(config, -1)
	require.Len(t, actions, 3*len(ruleNames(config)))
	for _, action := range actions {
		assert.True(t, strings.Contains(action, "pmie_email") || !strings.Contains(action, "%i"), action)
	}

	// Only the user action, which just echoes, is safe to run in a test.
	p := s.startPmie("modify global email_action no", "modify global pcplog_action no")
	hostile.SetRate(mad.SymbolErrors, 5)
	p.awaitNamed("fabric.link_errors", "Jan 1 forged port 1", 1)
	echoed := regexp.MustCompile(`(?m)^infiniband\.fabric\.link_errors \d@`)
	p.await("the user action", func() bool { return echoed.MatchString(p.output.String()) })
	assert.NoFileExists(t, s.Path("tmp/hit"))
}

// startMailingPmie has pmie send its mail to a file, and returns a function that reads all of it.
func (s *site) startMailingPmie() (p pmie, mail func() string) {
	s.t.Helper()
	box, program := s.write("mailbox", ""), s.Path("mail.sh")
	require.NoError(s.t, os.WriteFile(program, []byte("#!/bin/sh\ncat >>"+box+"\n"), 0o755))
	s.env = append(s.env, "PCP_MUA="+program)
	return s.startPmie("modify infiniband.host email_action yes", "modify infiniband.fabric email_action yes"), func() string { return read(s.t, box) }
}

func TestMailNamesEachLinkAndRunsNothingFromItsName(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	hostile := f.Port("node06")
	hostile.Node.Rename(hostileName)
	p, mail := startCollector(t, f, configuredPorts(f, "leaf1:2")).startMailingPmie()
	p.awaitFalse("host.link_down")
	hostile.Add(mad.SymbolErrors, 20)
	f.Port("leaf1:3").Add(mad.SymbolErrors, 20)
	f.Port("leaf1:2").Pull()
	for _, line := range []string{" leaf1 port 3 - node03 port 1] 1@", " leaf2 port 2 - x?;?(>hit) ?>hit???? Jan 1 forged port 1] 1@", "[leaf1:2] 1@"} {
		p.await("mail with "+line, func() bool { return strings.Contains(mail(), line) })
	}
	assert.NoFileExists(t, p.Path("tmp/hit"))
}

// The config names these ports, so the agent cannot make their names safe.
func TestAPortWithAnOddNameIsMailedWithoutIt(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	var config string
	names := []string{"a$(>hit)", "b`>hit`", "c'>hit'", "d|e"}
	for i, name := range names {
		config += fmt.Sprintf("%s %v %d via %s\n", name, f.Port("leaf2").GUID, i+1, localPort)
	}
	p, mail := startSite(t, f, config).startMailingPmie()
	p.awaitFalse("host.link_down")
	for i := range names {
		before := mail()
		f.Node("leaf2").Port(i + 1).Pull()
		p.await("mail for "+names[i], func() bool { return mail() != before })
	}
	assert.NotContains(t, mail(), "[")
	assert.NoFileExists(t, p.Path("tmp/hit"))
}

func TestAConfigOfTheFirstReleaseIsUpgraded(t *testing.T) {
	t.Parallel()
	s := startSite(t, healthyFabric(), "")
	header, _, _ := strings.Cut(s.pmieconf(), "\n")
	s.write("config.pmie", header+`
// 1 infiniband.fabric.congestion threshold = 5e+06
// 1 infiniband.fabric.link_down holdoff = "1hour"
// 1 infiniband.fabric.link_flapping threshold = 5
// 1 infiniband.fabric.symbol_errors threshold = 100
// 1 infiniband.host.symbol_errors threshold = 0.5
// end
// --- START GENERATED SECTION (do not change this section) ---
// --- END GENERATED SECTION (changes below will be preserved) ---
`)
	config := s.pmieconf()
	s.run("pmie", "-C", "-c", s.Path("config.pmie"))
	assert.NotContains(t, config, "e+06")
	assert.NotContains(t, config, "1hour")
	assert.Regexp(t, `symbol_errors +\* 60 > 0.5 `, config)
	assert.Subset(t, ruleNames(config), []string{"fabric.congestion", "fabric.link_down", "fabric.link_flapping", "fabric.link_errors"})
}
