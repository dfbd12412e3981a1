package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

var targetPorts = []struct {
	id    string
	role  fabric.Role
	name  string
	guid  mad.GUID
	port  uint8
	label string
}{
	{"leaf/0", fabric.Switch, "MF0;leaf1:MQM8700/U1", 0x0002c90300a1b2c3, 0, ""},
	{"leaf/3", fabric.Switch, "MF0;leaf1:MQM8700/U1", 0x0002c90300a1b2c3, 3, "1/2/1"},
	{"leaf/7", fabric.Switch, "MF0;leaf1:MQM8700/U1", 0x0002c90300a1b2c3, 7, "3"},
	{"3a", fabric.CA, "gpu003 mlx5_0", 0x30, 1, "3b:00.0/1"},
	{"3b", fabric.CA, "gpu003 mlx5_1", 0x31, 1, ""},
	{"12", fabric.CA, "gpu12 mlx5_0", 0xa1, 1, ""},
}

func TestTargets(t *testing.T) {
	const leaf = "leaf/0 leaf/3 leaf/7"
	for word, want := range map[string]string{
		"type:switch": leaf, "LEAF1": leaf, "MF0;leaf1:MQM8700/U1": leaf,
		"0x2c90300a1b2c3": leaf, "2c90300a1b2c3": leaf, "0002:c903:00a1:b2c3": leaf, "a1": "",
		"leaf1:7": "leaf/7", "leaf1:3": "leaf/3", "leaf1:1/2/1": "leaf/3", "leaf1:9": "", "leaf[1-2]:7": "leaf/7",
		"0x2c90300a1b2c3:7": "leaf/7", "0002:c903:00a1:b2c3:7": "leaf/7", "MF0;leaf1:MQM8700/U1:7": "leaf/7",
		"gpu[003-006,009]": "3a 3b", "gpu[12]": "12", "gpu003,gpu12": "3a 3b 12", "gpu[003] gpu12": "3a 3b 12",
		"gpu003 mlx5_0": "3a", `"gpu003 mlx5_0":1`: "3a", "gpu003 mlx5_1:1": "3b", "gpu003:3B:00.0/1": "3a",
		"gpu0*": "3a 3b", "*leaf*:7": "leaf/7",
		"name:gpu[003,009],guid:a1": "3a 3b 12", "name:gpu* mlx5_1": "3b", `name:"gpu* mlx5_1"`: "3b",
	} {
		targets, err := ParseTargets([]string{word})
		require.NoError(t, err, word)
		var picked []string
		for _, p := range targetPorts {
			if targets.Match(p.role, p.name, p.guid, p.port, p.label) {
				picked = append(picked, p.id)
			}
		}
		assert.Equal(t, want, strings.Join(picked, " "), word)
	}
	assert.False(t, Targets{}.Match(fabric.CA, "", 0, 0, ""))
}

func TestTargetsTellWhichWordsMatch(t *testing.T) {
	targets, err := ParseTargets([]string{"gpu[003-004]", "type:ca", "leaf1:7"})
	require.NoError(t, err)
	assert.Equal(t, []string{"gpu003", "gpu004", "type:ca", "leaf1:7"}, targets.Words())
	assert.Equal(t, []string{"gpu003", "type:ca"}, targets.Matching(fabric.CA, "gpu003", 1, 1, ""))
}

func TestBadTargets(t *testing.T) {
	for word, want := range map[string]string{
		" ":                       "empty word",
		"leaf1:":                  "want NODE or NODE:PORT",
		":7":                      "want NODE or NODE:PORT",
		"0xg:7":                   "hexadecimal digits",
		`"gpu003 mlx5_0`:          `want "NAME"`,
		"gpu[6-3]":                "runs backwards",
		"gpu[06-03]*":             "runs backwards",
		"type:cable":              "want switch",
		"a[1-9],b[000001-262144]": "too many hosts",
	} {
		_, err := ParseTargets([]string{word})
		assert.ErrorContains(t, err, want, word)
	}
}
