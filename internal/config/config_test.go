package config

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

func parse(t testing.TB, text string) (*Config, []error) {
	t.Helper()
	config, problems, err := Parse("/etc/ib/config", strings.NewReader(text))
	require.NoError(t, err)
	return config, problems
}

func parseClean(t testing.TB, text string) *Config {
	t.Helper()
	config, problems := parse(t, text)
	require.Empty(t, problems)
	return config
}

func writeFile(t *testing.T, path, text string, mode fs.FileMode) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), mode))
	require.NoError(t, os.Chmod(path, mode))
	return path
}

var defaultThresholds = finding.Thresholds{
	finding.SymbolErrors: {Count: 10, Period: time.Minute}, finding.ReceiveErrors: {Count: 1, Period: time.Minute},
	finding.Recoveries: {Count: 2, Period: 10 * time.Minute}, finding.IntegrityErrors: {Period: 10 * time.Minute},
	finding.UncorrectableBlocks: {Period: 10 * time.Minute}, finding.Flaps: {Count: 2, Period: 10 * time.Minute},
	finding.DiscardedPackets: {Count: 10, Period: time.Minute},
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, &Config{
		Sweep: 10 * time.Second, Rediscover: 5 * time.Minute, Expire: 24 * time.Hour, Clear: ClearAuto,
		NodeNameMap: "/etc/rdma/ib-node-name-map", Share: Share{1, 1}, Images: 10,
		Hold: 15 * time.Minute, History: 90 * day, Thresholds: defaultThresholds, MaxStall: 0.2,
	}, Default())
}

const everything = `leaf1 0x0002c90300a1b2c3 36 via mlx5_0:1 # uplink
fabric via mlx5_0:1
fabric via mlx5_1:2
sweep = 30s
rediscover = 1h30m
expire = 7d
clear = all
include_devices = mlx5_* hfi?
exclude_devices = mlx5_bond_*
node_name_map = "names #2"
baseline = /a.topology
baseline = ../b.topology
fabric_lanes = on
share = 2/3
images = 4
hold = 1h
history = 30d
max_flaps = 5/h
max_stall = 7.5%
listen = 192.0.2.1:3245
tls_cert = /c
tls_key = /k
tls_client_ca = /ca
`

func TestEverySetting(t *testing.T) {
	config, thresholds := parseClean(t, everything), defaultThresholds
	thresholds[finding.Flaps] = finding.Rate{Count: 5, Period: time.Hour}
	assert.Equal(t, &Config{
		Ports:   []Port{{"leaf1", 0x2c90300a1b2c3, 36, Via{"mlx5_0", 1}, 1}},
		Fabrics: []Via{{"mlx5_0", 1}, {"mlx5_1", 2}},
		Sweep:   30 * time.Second, Rediscover: 90 * time.Minute, Expire: 168 * time.Hour, Clear: ClearAll,
		IncludeDevices: []string{"mlx5_*", "hfi?"}, ExcludeDevices: []string{"mlx5_bond_*"},
		NodeNameMap: "/etc/ib/names #2", Baselines: []string{"/a.topology", "/etc/b.topology"},
		FabricLanes: true, Share: Share{2, 3}, Images: 4, Hold: time.Hour, History: 30 * day, Thresholds: thresholds, MaxStall: 0.075,
		Listen: "192.0.2.1:3245", TLSCert: "/c", TLSKey: "/k", TLSClientCA: "/ca",
	}, config)
	for device, wanted := range map[string]bool{"mlx5_0": true, "hfi1": true, "mlx5_bond_0": false, "rxe0": false} {
		assert.Equal(t, wanted, config.WantsDevice(device), device)
	}
	assert.True(t, Default().WantsDevice("rxe0"))
}

func TestWaysOfTyping(t *testing.T) {
	want := parseClean(t, everything)
	for _, change := range [][]string{
		{"\n", "\r\n", "leaf1", "\ufeffleaf1"},
		{" = ", "="},
		{" = ", "\t=\t", " via ", "\t via\u00a0", "\n", "  \n\t"},
		{"via", "VIA", "fabric", "Fabric", "sweep", "SWEEP", "30s", "30 S", "all", "ALL", "= on", "= Yes", "0x0002c9", "0X0002C9"},
		{"0x000", "", "* hfi", "*, hfi", "2/3", "2 / 3", "5/h", "5 / 60 M", "tls_key", "tls-key", `"`, "'", "= 4", `= "4"#four`},
		{"0x0002c90300a1b2c3", "0002:c903:00a1:b2c3", "/ca\n", "/ca\n\n# a = b\nimages = 4"},
	} {
		assert.Equal(t, want, parseClean(t, strings.NewReplacer(change...).Replace(everything)), "%q", change)
	}
}

func TestPortNamesThatLookLikeSomethingElse(t *testing.T) {
	for _, name := range []string{"fabric", "clear", "rack=4", "o'hare", "mlx5_0:1", "via"} {
		config := parseClean(t, name+" 10 1 via mlx5_0:1")
		assert.Equal(t, []Port{{name, 0x10, 1, Via{"mlx5_0", 1}, 1}}, config.Ports)
	}
}

func TestBadLineCostsOnlyItself(t *testing.T) {
	const good = "a 1 1 via d:1\nfabric via d:1\nimages = 3\n"
	want := parseClean(t, good)
	for line, cause := range map[string]string{
		"a 2 1 via d:1":                    `"a" is already used on line 1`,
		"b 0xg 1 via d:1":                  `GUID "0xg"`,
		"b 0 1 via d:1":                    "not all zero",
		"b 0x10000000000000000 1 via d:1":  "up to 16",
		"b 2 255 via d:1":                  "0 to 254",
		"b 2 1 via d":                      "want DEV:PORT",
		"b 2 1 via ../d:1":                 "want DEV:PORT",
		"b 2 1 via d:1 c":                  "nothing after it",
		"b 2 via d:1":                      "want NAME GUID PORT",
		"'b c' 2 1 via d:1":                "without spaces",
		"b\x1b 2 1 via d:1":                `"b\x1b"`,
		"Shared config of the cluster":     "want NAME GUID PORT",
		"fabric d:2":                       "want fabric via",
		"fabric via d:1":                   "listed twice",
		"Fabric = mlx5_0:1":                "want fabric via DEV:PORT",
		"swep = 1s":                        "did you mean sweep?",
		"exclude_node = type:ca":           "did you mean exclude_nodes?",
		"colour = red":                     `unknown setting "colour"`,
		"sweep 1s":                         "want sweep = DURATION",
		"sweep =":                          "want sweep = DURATION",
		"sweep = 10":                       "a number and a unit",
		"sweep = 1 0s":                     "a number and a unit",
		"max_stall = 20":                   "want a percentage",
		"max_stall = 0.5%":                 "want a percentage",
		"max_stall = NaN%":                 "want a percentage",
		"sweep = 2d":                       "want 100ms to 1d",
		"expire = -1h":                     "out of range",
		"images = 4":                       "another value on line 3",
		"fabric_lanes = maybe":             "want on or off",
		"baseline = a b":                   "in quotes",
		`baseline = "a`:                    "not closed",
		`baseline = "a"b`:                  "after the closing",
		"baseline = “a”":                   "curly",
		"include_devices = a [":            `pattern "["`,
		"exclude_nodes = type:ca type:hub": "want switch, ca",
		"exclude_nodes = leaf*":            "want type:TYPE",
		"exclude_nodes = name:":            `pattern ""`,
		`exclude_nodes = "name:a type:ca"`: "quotes make one item",
		`group g = "name:a,name:b"`:        "quotes make one item",
		`exclude_devices = "mlx4_* rxe*"`:  "quotes make one item",
		"group = type:ca":                  "want group NAME = ",
		"group hfis = type:ca":             "built-in",
		"group g = guid:x":                 `GUID "x"`,
		"listen = 3245":                    "want ADDRESS:PORT",
		"listen = :3245":                   "other than loopback",
		"listen = localhost.example:3245":  "other than loopback",
		"tls_key = /k":                     "TLS needs all of",
		"= 1":                              "want KEY = VALUE",

		"group " + strings.Repeat("g", 64) + " = type:ca": "1 to 63 bytes",
	} {
		config, problems := parse(t, good+line)
		assert.Equal(t, want, config, line)
		require.Len(t, problems, 1, line)
		assert.ErrorContains(t, problems[0], "/etc/ib/config:4: ", line)
		assert.ErrorContains(t, problems[0], cause, line)
	}
}

func TestMistakesFailSafe(t *testing.T) {
	for _, text := range []string{
		"clear = off", "clear =", "clear none", "clear: none", "claer = none", "clearing = none", `clear = "none`,
		"clear = no\nclear = all", "clear = all\nclear = none",
	} {
		config, problems := parse(t, text)
		assert.Equal(t, ClearNone, config.Clear, text)
		require.Len(t, problems, 1, text)
		assert.ErrorContains(t, problems[0], "no counter is cleared")
	}
	for _, text := range []string{"share = 0/2", "share = 3/2", "share = 2", "share 1/2", "shard = 1/2", "share = 1/2\nshare = 2/2"} {
		config, problems := parse(t, text+"\nfabric via d:1")
		assert.Empty(t, config.Fabrics, text)
		require.Len(t, problems, 1, text)
		assert.ErrorContains(t, problems[0], "no fabric is swept")
	}
	config, _ := parse(t, "listen = 127.0.0.1:3245\ntls_cert = /c\ntls_key = /k")
	assert.Empty(t, config.Listen)
	for _, address := range []string{"127.0.0.1:3245", "[::1]:3245", "localhost:3245"} {
		assert.Equal(t, address, parseClean(t, "listen = "+address).Listen)
	}
}

func TestSelectors(t *testing.T) {
	config := parseClean(t, `exclude_nodes = TYPE:Aggregation, guid:0x10
exclude_nodes = name:"gpu* HCA-[!2]" name:MF0*U1
group "my storage" = name:oss*
group other = type:router
group "My Storage" = guid:20`)
	excluded := config.ExcludeNodes
	assert.True(t, excluded.Match(fabric.Aggregation, "x", 1))
	assert.True(t, excluded.Match(fabric.CA, "x", 0x10))
	assert.True(t, excluded.Match(fabric.CA, "gpu07 HCA-1", 1))
	assert.True(t, excluded.Match(fabric.Switch, "MF0;leaf:MQM8700/U1", 1))
	assert.True(t, excluded.Match(fabric.CA, "GPU07 hca-1", 1))
	assert.False(t, excluded.Match(fabric.CA, "gpu07 HCA-2", 1))
	assert.False(t, Selector{}.Match(fabric.CA, "", 0))

	require.Len(t, config.Groups, 2)
	storage := config.Groups[0]
	assert.Equal(t, "my storage", storage.Name)
	assert.True(t, storage.Selector.Match(fabric.CA, "oss1", 1))
	assert.True(t, storage.Selector.Match(fabric.CA, "x", 0x20))
	assert.False(t, storage.Selector.Match(fabric.Router, "x", 1))
}

func ownerOf(t *testing.T, guid mad.GUID, count int) int {
	var owners []int
	for index := 1; index <= count; index++ {
		if (Share{index, count}).Owns(guid) {
			owners = append(owners, index)
		}
	}
	require.Len(t, owners, 1)
	return owners[0]
}

func TestSharesAreEvenAndMoveLittle(t *testing.T) {
	const nodes = 4000
	base := mad.GUID(rand.New(rand.NewPCG(1, 2)).Uint64())
	sizes := map[int]int{}
	for i := range mad.GUID(nodes) {
		before, after := ownerOf(t, base+16*i, 4), ownerOf(t, base+16*i, 5)
		assert.Contains(t, []int{before, 5}, after)
		sizes[after]++
	}
	for index := 1; index <= 5; index++ {
		assert.InEpsilon(t, nodes/5, sizes[index], 0.1)
	}
}

func TestSharesNeverChange(t *testing.T) {
	var owners []int
	for _, count := range []int{2, 7, 1024} {
		for _, guid := range []mad.GUID{1, 0x0002c90300a1b2c3, 0x7cfe9003009ce5b0} {
			owners = append(owners, ownerOf(t, guid, count))
		}
	}
	assert.Equal(t, []int{1, 2, 2, 1, 2, 2, 121, 829, 472}, owners)
}

func TestLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	config, _, err := LoadIfPresent(t.Context(), path)
	require.NoError(t, err)
	assert.Equal(t, Default(), config)

	config, _, err = Load(t.Context(), path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.Equal(t, ClearNone, config.Clear)

	ports := []Port{{"mlx5_0:1", 0x2c90300a1b2c3, 1, Via{"mlx5_0", 1}, 1}}
	require.NoError(t, WriteNew(path, ports))
	require.ErrorIs(t, WriteNew(path, nil), fs.ErrExist)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "mlx5_0:1 0x2c90300a1b2c3 1 via mlx5_0:1\n", string(text))
	config, _, err = LoadIfPresent(t.Context(), path)
	require.NoError(t, err)
	assert.Equal(t, ports, config.Ports)

	require.NoError(t, os.Symlink("gone", path+".link"))
	_, _, err = LoadIfPresent(t.Context(), path+".link")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestKeyStaysSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mkey")
	config := parseClean(t, "mkey_file = "+writeFile(t, path, "# ours\r\n0xfeedface\r\n", 0o600))
	assert.Equal(t, uint64(0xfeedface), uint64(config.MKey))
	encoded, err := json.Marshal(config)
	require.NoError(t, err)
	assert.NotRegexp(t, "feedface|4277009102", fmt.Sprintf("%v %#v %x %s", config, config, config.MKey, encoded))

	refused := func(line, cause string) {
		t.Helper()
		config, problems := parse(t, line)
		assert.Zero(t, config.MKey)
		require.Len(t, problems, 1)
		assert.ErrorContains(t, problems[0], cause)
		assert.NotContains(t, problems[0].Error(), "feedface")
	}
	refused("mkey_file = 0xfeedface", "not the key itself")
	refused("m_key = 0xfeedface", "unknown setting")
	refused("mkey_file = "+writeFile(t, path, "0xfeedface", 0o640), "chmod 600")
	refused("mkey_file = "+writeFile(t, path, "feedface", 0o600), "with 0x")
	refused("mkey_file = "+writeFile(t, path, "0xfeedface 0x1", 0o600), "nothing else")
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(writeFile(t, path, "0xfeedface", 0o600), 1, 1))
		refused("mkey_file = "+path, "chown root")
	}
}

func TestADriversDeviceNameMayBeInCapitals(t *testing.T) {
	config := parseClean(t, "FABRIC VIA MLX5_0:1\nfabric via ibP1p1s0:1\nfabric via IB0:1\n")
	assert.Equal(t, []Via{{"mlx5_0", 1}, {"ibP1p1s0", 1}, {"IB0", 1}}, config.Fabrics)
}

func TestReadDiagnostics(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ibdiag.conf")
	got, err := ReadDiagnostics(path)
	require.NoError(t, err)
	assert.Zero(t, got)

	got, err = ReadDiagnostics(writeFile(t, path, "#CA=a\nCA=mlx5_1\r\nPort = 2\ntimeout=50\nMLX_EPI=false\nm_key=0x1f\n", 0o644))
	require.NoError(t, err)
	assert.Equal(t, Diagnostics{MKey: 0x1f, CA: "mlx5_1", Port: 2, Timeout: 50 * time.Millisecond}, got)

	got, err = ReadDiagnostics(writeFile(t, path, "CA settings of our site\nport: 2\nM_KEY 0x1f\ntimeout = \"50\"\n", 0o644))
	require.NoError(t, err)
	assert.Equal(t, Diagnostics{MKey: 0x1f, Port: 2, Timeout: 50 * time.Millisecond}, got)

	got, err = ReadDiagnostics(writeFile(t, path, "Port=2\nm_key=feedface\n", 0o644))
	require.EqualError(t, err, path+":2: m_key: want a 64-bit number, with 0x before a hexadecimal one")
	assert.Equal(t, Diagnostics{Port: 2}, got)
}

func TestExampleWorksUncommented(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "config.example"))
	require.NoError(t, err)
	assert.Equal(t, Default(), parseClean(t, string(text)))

	key := writeFile(t, filepath.Join(t.TempDir(), "mkey"), "1", 0o600)
	lines := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(string(text), "$1")
	config := parseClean(t, strings.ReplaceAll(lines, "/etc/rdma/mkey", key))
	assert.Len(t, config.Ports, 1)
	assert.Len(t, config.Groups, 1)
}

func numberedLines(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format+"\n", i+1)
	}
	return text.String()
}

const portLineFormat = "leaf-%[1]d:1 0x%016[1]x 1 via mlx5_0:1"

func TestLimits(t *testing.T) {
	assert.Len(t, parseClean(t, numberedLines(portLineFormat, 30_000)).Ports, 30_000)
	for format, limit := range map[string]int{
		"fabric via d%d:1": maxFabrics, "baseline = %d": maxFabrics, "group g%d = type:ca": maxGroups,
		"exclude_nodes = name:%d*": maxGlobs, "include_devices = %d": maxGlobs,
	} {
		_, problems := parse(t, numberedLines(format, limit+1))
		require.Len(t, problems, 1, format)
		assert.ErrorContains(t, problems[0], fmt.Sprint("the limit is ", limit))
	}
	_, problems := parse(t, numberedLines("junk %d", 150))
	require.Len(t, problems, maxProblems+1)
	assert.EqualError(t, problems[maxProblems], "/etc/ib/config: 50 more problems")
}

func BenchmarkParse(b *testing.B) {
	for name, format := range map[string]string{"ports": portLineFormat, "guids": "group g = guid:%x", "junk": "junk %d"} {
		for _, count := range []int{3_000, 300_000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				text := numberedLines(format, count)
				b.ReportAllocs()
				for b.Loop() {
					parse(b, text)
				}
			})
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Add("group 'a b' = name:\"x#\", guid:1:2 type:ca\nclear\n= =")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "mkey") {
			t.Skip("would open any file")
		}
		config, problems, err := Parse("config", strings.NewReader(text))
		if err != nil {
			assert.Equal(t, ClearNone, config.Clear)
		}
		for _, problem := range problems {
			require.ErrorAs(t, problem, new(*textfile.Error))
			assert.NotContains(t, problem.Error(), "\x1b")
		}
		assert.True(t, config.Listen == "" || isLoopback(config.Listen) || config.TLSClientCA != "")
		assert.Positive(t, config.Sweep)
	})
}
