package query_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/collector"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

func (c *testCollector) opapaquery(args string) string {
	c.t.Helper()
	output, succeeded := patest.Opapaquery(c.t, c.address, patest.Parameters(c.t, ""), "-o "+args)
	require.True(c.t, succeeded, output)
	return output
}

func containsAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		assert.Contains(t, text, part)
	}
}

func TestBothClientsReadGroupsAndPartitionsAlike(t *testing.T) {
	c := startCollector(t, nil)
	for _, each := range []struct {
		theirs, ours        string
		theyShow, andWeShow []string
	}{
		{"classPortInfo", "paclassPortInfo",
			[]string{"BaseVersion: 128 ClassVersion: 128 RespTime: 4 s Capability: 0x0100: AbsTime"},
			[]string{"base version: 128 class version: 128 capability mask: 0x100", "ibsim0:1"}},
		{"pmConfig", "pmConfig",
			[]string{"Sweep Interval: 10 sec", "Total Images: 10 Freeze Images: 5 Freeze Lease: 60", "Security: 10 Routing: 100",
				"Link Downed: 25 Rcv Errors: 100", "Cong Discards: 100", "Tx Wait: 1 ", "MaxParallelNodes: 128 PmaBatchSize: 4"},
			[]string{"sweep seconds: 10 images: 10 frozen images: 5 lease seconds: 60", "bubbles - security 10 routing 100",
				"SymbolErrors 10", "LinkDowned 25 integrity RcvErrors 100", "XmitWait 1 ", "parallel nodes: 128"}},
		{"imageInfo -n 0", "imageInfo",
			[]string{"Duration: 0.250 Seconds Image Interval: 10 Seconds Num SW Ports: 8 HFI Ports: 4 Num SWs: 2 Links: 6 SMs: 1",
				"LID: 0x000b Port: 0 Priority: 0 State: Master PortGuid: 0002c90300001101 Name: node1"},
			[]string{"sweep seconds: 0.25 interval seconds: 10 switches: 2 switch ports: 8 adapter ports: 4 links: 6",
				"11 - 0x0002c90300001101 - master node1", "The newest image is 59m"}},
		{"groupList", "groupList", []string{"3 Group 1: All Group 2: HFIs Group 3: SWs"}, []string{"All HFIs SWs"}},
		{"groupInfo -g SWs", "groupInfo groupName=sws",
			[]string{"internal ports: 4 MinRate: 200g MaxRate: 200g MaxMiBps: 25000 Num external ports: 4",
				"Tot 22500 Max 22500 Min 0 Avg 5625 MiB/s Util: 3 0 0 0 0 0 0 0 0 1 Pkts: Tot 5500 Max 5500 Min 0 Avg 1375",
				"Send utilization statistics: Util: Tot 800 Max 800 Min 0 Avg 200", "SmaCongestion Max 200 Buckets: 3 0 0 0 1",
				"Routing Max 7 Buckets: 4 0 0 0 0 Utilization: 90.0%", "Security Max 3 Buckets: 3 1 0 0 0",
				"External Error Summary: Integrity Max 500 Buckets: 3 0 0 0 1 Congestion Max 2000 Buckets: 3 0 0 0 1"},
			[]string{"internal 4 200 200 90.0% 0.0% external 4", "internal 22500 5625 0 22500 5500 1375 0 5500 0 0 3 0 0 0 0 0 0 0 0 1",
				"sent 800 200 0 800", "smacongestion 200 3 0 0 0 1", "routing 7 4 0 0 0 0", "security 3 3 1 0 0 0",
				"external integrity 500 3 0 0 0 1 external congestion 2000 3 0 0 0 1", "Bubbles have no meaning"}},
		{"groupConfig -g HFIs", "groupConfig groupName=HFIs",
			[]string{"ports: 4", "4:LID:0x000e Port:1 GUID:0x0002c90300001400 NodeDesc: node4"}, []string{"14 1 0x0002c90300001400 node4"}},
		{"focusPorts -g All -f utilhigh -S 0 -r 2", "focusPorts range=2",
			[]string{"links: 2", "LID:0x0001 Port:7 Rate: 200g MTU: 4096 nbrLID:0x0002 nbrPort:7 Value: 90.0 nbrValue: 0.0",
				"Port:2 Rate: 200g MTU: 4096 nbrLID:0x000c nbrPort:1 Value: 3.2", "Status: OK Name: leaf1 Status: OK Neighbor Name: node2"},
			[]string{"1 90.0% leaf1 7 1 0x0002c9030000a100 0.0% leaf2 7 2 0x0002c9030000a200 200 - 2 3.2% leaf1 2"}},
		{"focusPorts -g HFIs -f congestion -S 0 -r 1", "focusPorts groupName=HFIs focus=0x30002 range=1",
			[]string{"nbrLID:0x0001 nbrPort:2 Value: 0 nbrValue: 2000"}, []string{"1 0 node2 1 12 0x0002c90300001200 2000 leaf1 2"}},
		{"vfList", "vfList", []string{"2 VF 1: Default VF 2: 0x0012"}, []string{"Default 0x0012"}},
		{"vfInfo -V 0x0012", "vfInfo vfName=0x8012",
			[]string{"NumPorts: 4 MinRate: 200g MaxRate: 200g MaxMiBps: 25000", "Tot 800 Max 800 Min 0 Avg 200", "Integrity Max 500"},
			[]string{"vf: 0x0012", "internal 4 200 200 3.2%", "internal 800 200 0 800", "integrity 500 3 0 0 0 1"}},
		{"vfConfig -V 0x0012", "vfConfig vfName=18",
			[]string{"ports: 4 1:LID:0x0001 Port:2", "4:LID:0x000d Port:1"}, []string{"NAME 1 2 0x", "13 1 0x0002c90300001300 node3"}},
		{"vfFocusPorts -V 0x0012 -f integrity -S 0 -r 1", "vfFocusPorts vfName=0x12 focus=integrity",
			[]string{"LID:0x0002 Port:1", "Value: 500 nbrValue: 0"}, []string{"1 500 leaf2 1 2"}},
	} {
		containsAll(t, c.opapaquery(each.theirs), each.theyShow...)
		containsAll(t, c.text(each.ours), each.andWeShow...)
	}
}

func TestEachCounterHasItsPlaceAndItsSelectBit(t *testing.T) {
	c := startCollector(t, nil)
	port := c.Port(11, 1)
	port.Counts = patest.Counts{}
	for counter := range mad.NumCounters {
		port.Counts[counter] = 8 * (101 + uint64(counter))
	}
	c.Sweep(1)
	for _, each := range []struct{ mask, theirs, ours, count string }{
		{"0x80000000", `Xmit Data \d+ MB \(`, "XmitBytes", "904"}, {"0x40000000", `Rcv Data \d+ MB \(`, "RcvBytes", "912"},
		{"0x20000000", `\) Xmit Pkts `, "XmitPkts", "920"}, {"0x10000000", `\) Rcv Pkts `, "RcvPkts", "928"},
		{"0x08000000", "MC Xmit Pkts ", "MulticastXmitPkts", "968"}, {"0x04000000", "MC Rcv Pkts ", "MulticastRcvPkts", "976"},
		{"0x02000000", "Xmit Wait ", "XmitWait", "936"}, {"0x10000", "Rcv Constraint ", "RcvConstraintErrors", "872"},
		{"0x8000", "Rcv Sw Relay Err ", "RcvSwitchRelayErrors", "848"}, {"0x4000", "Xmit Discards ", "XmitDiscards", "856"},
		{"0x2000", "Xmit Constraint ", "XmitConstraintErrors", "864"}, {"0x1000", "Rcv Rmt Phys Err ", "RcvRemotePhysicalErrors", "840"},
		{"0x800", "Local Link Integrity ", "LocalLinkIntegrityErrors", "880"}, {"0x400", "Rcv Errors ", "RcvErrors", "832"},
		{"0x200", "Buffer Overrun ", "ExcessiveBufferOverruns", "888"}, {"0x80", "Link Error Recovery ", "LinkErrorRecovery", "816"},
		{"0x40", "Link Downed ", "LinkDowned", "824"},
	} {
		theirCount := map[string]string{"XmitBytes": "113", "RcvBytes": "114"}[each.ours] // in flits
		if theirCount == "" {
			theirCount = each.count
		}
		assert.Regexp(t, each.theirs+theirCount+" ", c.opapaquery("portCounters -l 11 -P 1 -U"))
		assert.Contains(t, c.text("portCounters lid=11 portNumber=1 delta=1"), " "+each.ours+" "+each.count+" ")
		c.opapaquery("clrPortCounters -l 11 -P 1 -s " + each.mask)
		assert.Contains(t, c.text("portCounters lid=11 portNumber=1 userCntrs=true"), " "+each.ours+" 0 ")
	}

	containsAll(t, c.text("portCounters lid=11 portNumber=1 userCntrs=true"), "SymbolErrors 808", "VL15Dropped 896")
	c.ask("clrPortCounters lid=11 portNumber=1 select=0x10")
	containsAll(t, c.text("portCounters lid=11 portNumber=1 userCntrs=true"), "SymbolErrors 0", "VL15Dropped 896")
	c.opapaquery("clrAllPortCounters -s 0x400")
	c.ask("clrAllPortCounters select=0x10")
	c.Sweep(1)
	containsAll(t, c.text("portCounters lid=2 portNumber=1 userCntrs=true"), " RcvErrors 2 ", "SymbolErrors 30")
	containsAll(t, c.text("portCounters lid=2 portNumber=1"), " RcvErrors 10 ", "SymbolErrors 150")
}

func TestBothClientsReadAPartitionsCounters(t *testing.T) {
	c := startCollector(t, nil)
	c.subnet.Port("node3").Transfer(8e6)
	c.subnet.Port("node3").Peer().Transfer(16e6)
	containsAll(t, c.opapaquery("vfPortCounters -V 0x0012 -l 13 -P 1"), "Xmit Data 8 MB", "Rcv Data 16 MB", "may be shared")
	assert.Regexp(t, `service level: 0 shared with other vfs: yes .* XmitBytes 800\d{4} - RcvBytes 1600\d{4} -$`,
		c.text("vfPortCounters vfName=0x12 lid=13 portNumber=1"))

	c.opapaquery("clrVfPortCounters -V 0x0012 -l 13 -P 1 -s 0x80000000")
	containsAll(t, c.opapaquery("vfPortCounters -V 0x0012 -l 13 -P 1 -U"), "Xmit Data 0 MB", "Rcv Data 16 MB")
	c.ask("clrVfPortCounters vfName=0x12 lid=13 portNumber=1 select=0x40000000")
	containsAll(t, c.opapaquery("vfPortCounters -V 0x0012 -l 13 -P 1 -U"), "Rcv Data 0 MB")
}

func TestTheClientsShareFreezes(t *testing.T) {
	c := startCollector(t, nil)
	last := func(output string) string {
		numbers := regexp.MustCompile(`0x[0-9a-f]{13,}`).FindAllString(output, -1)
		return numbers[len(numbers)-1]
	}
	theirs := last(c.opapaquery("freezeImage -n 0"))
	ours := last(c.text("freezeImage imgOff=-1"))
	c.Sweep(20)
	c.opapaquery("renewImage -n " + ours)
	c.ask("renewImage imgNum=" + theirs)
	assert.Contains(t, c.opapaquery("portCounters -l 2 -P 1 -n "+ours), "Rcv Errors 4 ")
	assert.Contains(t, c.text("portCounters lid=2 portNumber=1 imgNum="+theirs), " RcvErrors 6 ")

	ours = last(c.opapaquery("moveFreeze -n " + ours + " -m 0 -M -2"))
	theirs = last(c.text("moveFreeze imgNum=" + theirs + " moveImgNum=0"))
	assert.Contains(t, c.opapaquery("portCounters -l 2 -P 1 -n "+ours), "Rcv Errors 42 ")
	assert.Contains(t, c.opapaquery("portCounters -l 2 -P 1 -n "+theirs), "Rcv Errors 46 ")
	c.opapaquery("releaseImage -n " + ours)
	c.ask("releaseImage imgNum=" + theirs)

	for args, want := range map[string]string{
		"renewImage -n " + ours:                  "Image Not Found",
		"imageInfo -n " + theirs:                 "Image Not Found",
		"groupInfo -g Some":                      "Group Not Found",
		"portCounters -l 9 -P 1":                 "Port Not Found",
		"vfInfo -V Some":                         "Virtual Fabric Not Found",
		"focusPorts -g All -f bubbles -S 0 -r 1": "No Data",
	} {
		output, succeeded := patest.Opapaquery(t, c.address, patest.Parameters(t, ""), "-o "+args)
		assert.False(t, succeeded, args)
		assert.Contains(t, output, want)
	}
}

func TestBothClientsUseOneTLSParametersFile(t *testing.T) {
	dir := patest.Certificates(t)
	security, err := fe.Credentials{
		Certificate: filepath.Join(dir, "loopback.pem"), Key: filepath.Join(dir, "loopback.key"), Authority: filepath.Join(dir, "ca.pem"),
	}.Server()
	require.NoError(t, err)
	c, parameters := startCollector(t, security), patest.Parameters(t, dir)

	output, _ := patest.Opapaquery(t, c.address, parameters, "-o groupList")
	assert.Contains(t, output, "Group 3: SWs")
	client, err := collector.Target{Host: c.address, ParametersFile: parameters, Fabric: "ibsim0:1"}.Dial(t.Context())
	require.NoError(t, err)
	client.Close()
	_, err = collector.Target{Host: c.address, Fabric: "ibsim0:1"}.Dial(t.Context())
	require.ErrorContains(t, err, "TLS")
}
