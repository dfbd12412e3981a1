package pmda_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/pcptest"
)

func TestPminfoShowsValuesAndErrors(t *testing.T) {
	p := pcptest.Start(t, toyAgent(2))
	assert.Equal(t, pcptest.Metrics{
		"toy.i32":      {"": "-2147483648"},
		"toy.u32":      {"": "4294967295"},
		"toy.i64":      {"": "-9223372036854775808"},
		"toy.u64":      {"": "18446744073709551615"},
		"toy.float":    {"": "1.5"},
		"toy.double":   {"": "-0.25"},
		"toy.string":   {"": "four"},
		"toy.colour":   {"red": "100", "green and pleasant": "101", "blue": "102"},
		"toy.wide":     {"0x0000000000000000:0 node 0": "0", "0x0000000000000000:1 node 0": "4294967296"},
		"toy.empty":    {},
		"toy.again":    {pcptest.Failed: "Try again. Information not currently available"},
		"toy.mistyped": {pcptest.Failed: "Unknown or illegal metric type"},
	}, p.Info(qualified(toyNames[:itemFail])...))
}

func qualified(leaves []string) (names []string) {
	for _, leaf := range leaves {
		names = append(names, "toy."+leaf)
	}
	return names
}

func TestPminfoShowsMetadata(t *testing.T) {
	p := pcptest.Start(t, toyAgent(2))
	output := p.Run("pminfo", "-dmtT", "toy.wide", "toy.colour")
	for _, want := range []string{
		"PMID: 250.3.8", "64-bit unsigned int  InDom: 250.1", "Semantics: counter  Units: byte",
		"[a number for each colour]", "First line.\nSecond line.", "help text is not available",
	} {
		assert.Contains(t, output, want)
	}

	output = p.Run("pminfo", "-l", "toy.colour")
	assert.Regexp(t, `"red"\] labels \{"Z":"optional","agent":"toy","cluster":3,.*"level":"instance",.*"serial":0,.*"zone":"a_b_c__ <&>\{,\}"\}`, output)
	assert.Regexp(t, `pleasant"\] labels \{"agent":"toy",.*"lev":-1,"level":"item",`, output)
	assert.Regexp(t, `"blue"\] labels \{"agent":"toy",.*"level":"item",`, output)
}

func TestPmvalFindsInstancesByFirstWord(t *testing.T) {
	p := pcptest.Start(t, toyAgent(0))
	for _, name := range []string{"green", `"green and pleasant"`} {
		assert.Regexp(t, `\n\s+101 *\n$`, p.Run("pmval", "-s1", "-i", name, "toy.colour"))
	}
	for _, name := range []string{"gree", `"green and"`} {
		output, err := p.Try("pmval", "-s1", "-i", name, "toy.colour")
		require.Error(t, err)
		assert.Contains(t, output, "not available")
	}
}

func TestEachClientKeepsItsProfile(t *testing.T) {
	p := pcptest.Start(t, toyAgent(40_000))
	narrow, broad := p.Connect(), p.Connect()
	metrics, err := narrow.Lookup("toy.wide")
	require.NoError(t, err)
	var instances []int32
	want := map[int32]uint64{}
	for i := int32(32_000); i > 0; i -= 2 {
		instances = append(instances, i)
		want[i] = uint64(i) << 32
	}
	require.NoError(t, narrow.Restrict(wide, instances...))
	for range 2 {
		sample, err := narrow.Fetch(metrics)
		require.NoError(t, err)
		assert.Equal(t, want, sample.Uints(0))
		sample, err = broad.Fetch(metrics)
		require.NoError(t, err)
		assert.Equal(t, 40_000, sample.Count(0))
	}
}

func TestPmstoreStoresEveryType(t *testing.T) {
	p := pcptest.Start(t, toyAgent(0))
	for item, value := range []string{"-7", "7", "-9000000000", "9000000000", "2.5", "0.125", "two words"} {
		name := "toy." + toyNames[item]
		p.Run("pmstore", "--", name, value)
		assert.Equal(t, value, p.Info(name)[name][""])
	}
	output, err := p.Try("pmstore", "toy.colour", "1")
	require.Error(t, err)
	assert.Contains(t, output, "No permission")
}

func TestOnlyTheUnixSocketIdentifiesACaller(t *testing.T) {
	p := pcptest.Start(t, toyAgent(0))
	caller := func() string { return p.Info("toy.caller")["toy.caller"][""] }

	// Each of these clients takes over the slot of the one before.
	p.Run("pmstore", "toy.u32", "1")
	assert.Equal(t, fmt.Sprintf("{%d true} root=%v", os.Getuid(), os.Getuid() == 0), caller())
	p.Run("pmstore", "-h", p.Address(), "toy.u32", "2")
	assert.Equal(t, "{0 false} root=false", caller())
	p.Run("pmstore", "-h", "pcp://"+p.Address()+"?userid=0&processid=1", "toy.u32", "3")
	assert.Equal(t, "{0 false} root=false", caller())

	assert.Equal(t, "3", p.Info("-h", p.Address(), "toy.u32")["toy.u32"][""], "a TCP client needs no credentials")
	assert.NotEqual(t, "0", p.Info("toy.departures")["toy.departures"][""])

	if os.Getuid() == 0 {
		cmd := p.Command("pmstore", "toy.u32", "4")
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, "{65534 true} root=false", caller())
	}
}

func TestNoErrorGetsTheAgentDropped(t *testing.T) {
	const again = "Try again"
	for code, want := range map[int]string{
		1:                   "Generic error",
		int(syscall.ENODEV): "No such device",
		int(syscall.EPIPE):  again,
		12353:               again, // PM_ERR_TIMEOUT
		12366:               again, // PM_ERR_IPC
		13393:               again, // PM_ERR_PMDAREADY
		13394:               again, // PM_ERR_PMDANOTREADY
	} {
		p := pcptest.Start(t, toyAgent(0))
		output, _ := p.Try("pmstore", "-f", "toy.fail", fmt.Sprint(code))
		assert.Contains(t, output, want, "store, code %d", code)
		output, _ = p.Try("pminfo", "-ftl", "toy.fail", "toy.colour")
		assert.Contains(t, output, want, "fetch, code %d", code)
		_, err := p.Connect().Instances(colours)
		require.Error(t, err)
		assert.Equal(t, "four", p.Info("toy.string")["toy.string"][""], "code %d", code)
		assert.NotContains(t, p.Log(), "Cleanup")
	}
}

func TestPmloggerRecordsAValidArchive(t *testing.T) {
	p := pcptest.Start(t, toyAgent(100))
	names := qualified(toyNames[:itemEmpty])
	archive := p.Record(3, 50*time.Millisecond, names...)
	assert.Empty(t, p.Run("pmlogcheck", archive))
	dump := p.Run("pmdumplog", archive)
	for _, want := range []string{"value 18446744073709551615", `value "four"`, `"green and pleasant"] value 101`, "value 425201762304"} {
		assert.GreaterOrEqual(t, strings.Count(dump, want), 3, want)
	}
	assert.Contains(t, p.Run("pminfo", "-a", archive, "-l", "toy.wide"), `"guid":"0x0000000000000002"`)
}

func TestDbpmda(t *testing.T) {
	p := pcptest.Start(t, toyAgent(0))
	p.Stop() // dbpmda starts an agent of its own, from pmcd's files
	cmd := p.Command("dbpmda", "-n", p.Path("root"), "-q", "30")
	cmd.Stdin = strings.NewReader("open pipe /bin/sh " + p.Path("agent.sh") + `
getdesc on
instance 250.0 20
instance 250.0 "green"
instance 250.0 5
instance 250.9
text indom 250.0
desc 250.3.99
profile 250.0 all
profile 250.0 delete 10
fetch toy.colour toy.u64 toy.colour
label instances 250.0
children toy
`)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, want := range []string{
		`inst: 20 name: "blue"`, "inst: 10 ", "illegal instance identifier", "illegal instance domain",
		"some things", "illegal metric identifier", "numpmid: 3", "numval: 2", "18446744073709551615",
		`level="instance"`, "Unknown metric name",
	} {
		assert.Contains(t, string(output), want)
	}
	assert.NotContains(t, string(output), "value 101")
}

func TestLabelsPassThroughPmproxy(t *testing.T) {
	p := pcptest.Start(t, toyAgent(0))
	address := p.StartProxy()
	defer http.DefaultClient.CloseIdleConnections()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + address + "/metrics?names=toy.colour")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Regexp(t, `toy_colour\{.*zone="a_b_c__ <&>\{,\}".*\} 100`, string(page))
	}, 30*time.Second, 50*time.Millisecond)
}

func BenchmarkThroughPmcd(b *testing.B) {
	for _, width := range []int{1, 25_000, 250_000} {
		b.Run(fmt.Sprintf("8x%d", width), func(b *testing.B) {
			client := pcptest.Start(b, toyAgent(width)).Connect()
			metrics, err := client.Lookup(slices.Repeat([]string{"toy.wide"}, 8)...)
			require.NoError(b, err)
			for b.Loop() {
				sample, err := client.Fetch(metrics)
				require.NoError(b, err)
				require.Equal(b, width, sample.Count(7))
			}
		})
	}
}
