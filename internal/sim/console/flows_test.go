package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
)

func TestFlowCommandsPlantTheirBottleneck(t *testing.T) {
	for script, want := range map[string][]string{
		"incast node02 node[01,03]":                                                  {"leaf1:2"},
		"slow node09 10%\nflow node02 node09 10%":                                    {"leaf3:1"},
		"oversubscribe leaf3:7":                                                      {"leaf3:7"},
		"job node[01-03] 100%":                                                       nil,
		"incast node02 node[01,03]\ncalm":                                            nil,
		"incast node02 node[01,03]\ndead-end leaf1 node02":                           nil,
		"slow node09 10%\njob node[02,09] 10%\nloop node02 node09":                   nil,
		"incast node02 node[01,03]\ndead-end leaf1 node02\nreroute\nadaptive all on": {"leaf1:2"},
	} {
		f := sim.Small()
		assert.NotContains(t, run(t, f, script), "error", script)
		var got []string
		for _, port := range f.LinkedPorts() {
			if port.Bottleneck() {
				got = append(got, port.String())
			}
		}
		assert.Equal(t, want, got, script)
	}
}

func TestBadFlowCommandsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"flow node02 node02 5%":     "two hosts",
		"flow leaf1 node02 5%":      "not a switch",
		"job node[01-13] 5%":        `called "node13"`,
		"job node01 5%":             "two hosts",
		"incast node02 node[01-03]": "among the senders",
		"oversubscribe leaf1:5":     "too few hosts",
		"dead-end node01 node02":    "only a switch",
		"loop node01 node02":        "two switches",
	} {
		assert.Contains(t, run(t, sim.Small(), line), want, line)
	}
}
