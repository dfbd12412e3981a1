package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
)

func TestNamesByGlobAndHostlist(t *testing.T) {
	// Each value has the names that it picks, and then some that it must not.
	for value, names := range map[string][2]string{
		"name:gpu[003-006]*":               {"gpu003 mlx5_0|GPU006|gpu004-ib", "gpu001 mlx5_0|gpu007|gpu0031|gpu3"},
		"name:gpu[003-006,009]":            {"gpu003 mlx5_0|gpu009", "gpu007|gpu003-ib|x gpu003"},
		"name:gpu[3,9],login1,type:switch": {"gpu9 HCA-1|login1 HCA-1", "login10|type"},
		`name:"gpu[3,9],login1"`:           {"gpu9|login1", "gpu4"},
		"name:a1,guid:5, name:b1,":         {"a1|b1", "guid"},
		"name:r[1-2]n[08-10]":              {"r2n10 mlx5_0|r1n08", "r3n08|r1n8"},
		"name:gpu[1-12]*":                  {"gpu1|gpu12 mlx5_0", "gpu120|gpu01|gpu13"},
		"name:*[10-12]":                    {"n10|n11 mlx5_0", "n110"},
		"name:n[10-12][01-02]5":            {"n10025", "n10035"},
		`name:"gpu[01-24] mlx5_[01]"`:      {"gpu13 mlx5_1", "gpu13 mlx5_2|gpu4 mlx5_0"},
		"name:gpu[003]":                    {"gpu003", "gpu0|gpu3"},
		"name:leaf[1-2]":                   {"MF0;leaf1:MQM8700/U1", "MF0;leaf10:MQM8700/U1"},
		"name:gpu003":                      {"gpu003 mlx5_0", "gpu0030"},
		// These are globs, and nothing else.
		"name:leaf[12]":     {"leaf1|leaf2", "leaf12"},
		"name:node[0-9]*":   {"node7|node42 HCA-1", "nodes"},
		"name:oss[a-c]*":    {"ossb1", "ossd"},
		"name:n[1-35-7]":    {"n2|n6", "n4|n35"},
		"name:n[13-5]":      {"n1|n4", "n2|n13"},
		"name:n[!10-2]":     {"n3", "n1|n10"},
		"name:*1":           {"gpu1|gpu2 HCA-1", "gpu1 mlx5_0"},
		`name:n\[10-12\]`:   {"n[10-12]", "n10"},
		`name:"Acme, Inc*"`: {"Acme, Inc. switch", "Acme|Inc"},
		`name:"a,b"`:        {"a,b", "ab"},
	} {
		selector := parseClean(t, "exclude_nodes = "+value).ExcludeNodes
		for name := range strings.SplitSeq(names[0], "|") {
			assert.True(t, selector.Match(fabric.CA, name, 1), "%s should pick %s", value, name)
		}
		for name := range strings.SplitSeq(names[1], "|") {
			assert.False(t, selector.Match(fabric.CA, name, 1), "%s should not pick %s", value, name)
		}
	}
}

func TestAFaultyRangeIsAnErrorThatAddsNothing(t *testing.T) {
	for value, want := range map[string]string{
		"name:gpu[006-003]*":     "the range 006-003 runs backwards",
		"name:gpu[003-006,]":     "want a number or a range",
		"name:gpu[003-006":       "closed [sets]",
		"name:gpu[003-006, 009]": "want type:TYPE",
		"name:test rig*":         "want type:TYPE",
	} {
		config, problems := parse(t, "exclude_nodes = name:good "+value)
		require.Len(t, problems, 1, value)
		require.ErrorContains(t, problems[0], want, value)
		assert.False(t, config.ExcludeNodes.Match(fabric.CA, "good", 1), value)
	}
}

func TestThousandsOfHostsAreNotThousandsOfPatterns(t *testing.T) {
	hosts := make([]string, 5000)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("n%d", i)
	}
	selector := parseClean(t, "exclude_nodes = name:gpu[000000000-999999999]* name:"+strings.Join(hosts, ",")+",cpu[1-2]").ExcludeNodes
	assert.Len(t, selector.names.patterns, 2)
	assert.True(t, selector.Match(fabric.CA, "n4999 mlx5_0", 1))
	assert.True(t, selector.Match(fabric.CA, "gpu012345678 mlx5_0", 1))
}

func BenchmarkHostlistSelector(b *testing.B) {
	var selector Selector
	require.NoError(b, selector.Add("name:gpu[0001-4096]*"))
	for b.Loop() {
		selector.Match(fabric.CA, "gpu4097 mlx5_0", 1)
	}
}
