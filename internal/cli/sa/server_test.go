package sa_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/sa"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

// filled returns a record with some fields set, each given as an offset, a width and a value.
func filled(size int, settings ...uint64) []byte {
	r := sample{data: make([]byte, size)}
	for setting := range slices.Chunk(settings, 3) {
		r.set(uint16(setting[0]), uint16(setting[1]), setting[2])
	}
	return r.data
}

func executiveSays(t *testing.T, outputType string, attribute mad.Attribute, records ...[]byte) (*sa.Result, error) {
	executive := patest.StartExecutive(t)
	executive.Hold(attribute, records...)
	return askExecutive(t, executive, outputType, false, nil)
}

func executiveColumn(t *testing.T, outputType, name string, attribute mad.Attribute, records ...[]byte) []string {
	result, err := executiveSays(t, outputType, attribute, records...)
	require.NoError(t, err)
	return column(t, result, name)
}

func TestWhatAnExecutiveCannotAnswerIsRefusedUnsent(t *testing.T) {
	executive := patest.StartExecutive(t)
	for query, want := range map[string]string{
		"link-I": "only in Omni-Path's format; leave out -I", "scsc-I": "leave out -I", "nodes": "choose from",
		"scsc pkey 1": "which takes --lid", "quarantine lid 1": "takes no filter", "link lid leaf1": "give a LID",
		"link lid 0xffffffff": "not a number", "node-I lid 0x10000": "not a number", "path lid 0x10000": "not a number",
		"vfinfo SL 32": "--SL", "mcmember lid 7": "multicast group's LID", "mcmember lid 0xffff": "multicast group's LID",
		"path": "paths need a source", "trace": "needs a destination",
	} {
		words, options := strings.Fields(query), map[string]string{}
		if len(words) > 1 {
			options[words[1]] = words[2]
		}
		outputType, asInfiniBand := strings.CutSuffix(words[0], "-I")
		_, err := askExecutive(t, executive, outputType, asInfiniBand, options)
		require.ErrorContains(t, err, want, query)
		assert.Len(t, executive.TakeRequests(), 1, query)
	}
}

// opasaquery has none of these: it takes no list, and no GUID where a record has a GID.
func TestAnExecutiveIsAskedForThePrefixOfAGUID(t *testing.T) {
	const prefix = 0xfe80_0000_0000_0009
	executive := patest.StartExecutive(t)
	executive.Hold(mad.AttrNodeRecord, node(5, mad.NodeCA, 1, 1, "a")[:mad.NodeRecordSize])
	executive.Hold(mad.AttrPortInfoRecord, filled(mad.PortInfoRecordSize, 96, 64, prefix))
	for _, c := range []struct {
		outputType, option, text string
		gidByte                  int
	}{{"service", "portguid", "7", 8}, {"mcmember", "portguid", "7", 16}, {"inform", "portguid", "7", 0}, {"path", "guidlist", "1 2;6 7", 8}} {
		_, err := askExecutive(t, executive, c.outputType, false, map[string]string{c.option: c.text})
		require.NoError(t, err, c.outputType)
		requests := executive.TakeRequests()
		last := requests[len(requests)-1]
		assert.EqualValues(t, 1, last[0], "%s is in InfiniBand's format", c.outputType)
		assert.Equal(t, sa.NewGID(prefix, 7), sa.GID(last[mad.SADataOffset+c.gidByte:]), c.outputType)
	}
}

// opasaquery refuses or ignores these filters, so the places are those of opa-ff's headers.
func TestFiltersThatOpasaqueryLacksFollowTheHeaders(t *testing.T) {
	executive := patest.StartExecutive(t)
	for _, c := range []struct {
		outputType, option, text string
		component                uint64
		template                 []byte
	}{
		{"sminfo", "lid", "0x12345", 1 << 0, filled(34, 0, 32, 0x12345)},
		{"service", "pkey", "0x8012", 1 << 2, filled(176, 192, 16, 0x8012)},
		{"node", "portgid", "fe80::777", 1 << 9, filled(116, 256, 64, 0x777)},
	} {
		_, err := askExecutive(t, executive, c.outputType, false, map[string]string{c.option: c.text})
		require.NoError(t, err, c.outputType)
		request := executive.TakeRequests()[1]
		assert.Equal(t, c.component, mad.SAComponentMask.Get(request), c.outputType)
		assert.Equal(t, c.template, request[mad.SADataOffset:], c.outputType)
	}
}

// opasaquery does not print these, so the places are those of opa-ff's headers.
func TestFieldsThatOpasaqueryLacksFollowTheHeaders(t *testing.T) {
	fabric := filled(128, 8*103, 8, 0x81, 8*106, 8, 0x80|17)
	assert.Equal(t, []string{"129"}, executiveColumn(t, "vfinfo", "RoutingSLs", 0x89, fabric))
	assert.Equal(t, []string{"17"}, executiveColumn(t, "vfinfo", "ResponseSL", 0x89, fabric))
	assert.Equal(t, []string{"129"}, executiveColumn(t, "portinfo", "PassThroughPort", mad.AttrPortInfoRecord, filled(378, 8*104, 8, 0x81)))
	assert.Equal(t, []string{"0x8001"}, executiveColumn(t, "hficongset", "PortControl", 0x94, filled(206, 8*12, 16, 0x8001)))
	assert.Equal(t, []string{"0x8001"}, executiveColumn(t, "conginfo", "Capabilities", 0x91, filled(12, 8*8, 16, 0x8001)))
}

func TestOmniPathsRatesAreItsOwn(t *testing.T) {
	var groups, fabrics [][]byte
	for n, code := range []uint64{11, 15, 7, 12, 9, 16} {
		groups = append(groups, filled(52, 0, 8, uint64(n), 338, 6, code))
		fabrics = append(fabrics, filled(128, 0, 8, uint64(n), 784, 8, 0x80|code))
	}
	want := []string{"12.5", "25", "37.5", "50", "75", "100"}
	assert.Equal(t, want, executiveColumn(t, "mcmember", "RateGbps", 0x38, groups...))
	assert.Equal(t, want, executiveColumn(t, "vfinfo", "RateGbps", 0x89, fabrics...))
}

func TestOmniPathsKeysAreNeverShown(t *testing.T) {
	const key = 0x5EC2E7
	for _, c := range []struct {
		outputType string
		attribute  mad.Attribute
		size       int
		offset     uint64
	}{{"portinfo", mad.AttrPortInfoRecord, 378, 960}, {"sminfo", mad.AttrSMInfoRecord, 34, 128}} {
		result, err := executiveSays(t, c.outputType, c.attribute, filled(c.size), filled(c.size, c.offset, 64, key<<40|key))
		require.NoError(t, err)
		assert.Equal(t, objects(t, result)[0], objects(t, result)[1])
	}
}

func TestTheLinkDownLogIsOldestFirst(t *testing.T) {
	const first, second = 2000, 2128
	wrapped := filled(378, first+56, 8, 35, first+64, 64, 86400, second+56, 8, 50, second+64, 64, 60)
	assert.Equal(t, []string{"map[0:map[NeighborReason:none Reason:no local media Time:1970-01-01T00:01:00Z] " +
		"1:map[NeighborReason:none Reason:reboot Time:1970-01-02T00:00:00Z]]"},
		executiveColumn(t, "portinfo", "LinkDownLog", mad.AttrPortInfoRecord, wrapped))
}

// halves returns a port's two records, with bytes given as an address and a value.
func halves(port uint64, bytes ...int) [][]byte {
	const standardPort = 4
	var page [256]byte
	for pair := range slices.Chunk(bytes, 2) {
		page[pair[0]] = byte(pair[1])
	}
	half := func(address uint64) []byte {
		return append(filled(8, 32, 8, port, 40, 7, 63, 48, 12, address, 60, 4, standardPort), page[address:][:64]...)
	}
	return [][]byte{half(192), half(128)}
}

// opasaquery prints no length, so these follow SFF-8636 and CMIS.
func TestOnlyAWholeCableHasALength(t *testing.T) {
	assert.Equal(t, []string{"3", "20", "<nil>", "1.5", "100"}, executiveColumn(t, "cableinfo", "LengthM", 0x88, slices.Concat(
		halves(1, 146, 3, 147, 0xA0), halves(2, 146, 20, 130, 0x23), halves(3, 146, 50, 130, 0x0C),
		halves(4, 128, 0x18, 202, 15, 212, 0x0A), halves(5, 128, 0x18, 202, 0x8A, 203, 0x23))...))
}

func TestDamagedRecordsOfOmniPathAreNotShown(t *testing.T) {
	for _, parts := range [][][]byte{halves(1)[:1], {halves(1)[0], halves(2)[1]}} {
		_, err := executiveSays(t, "cableinfo", 0x88, parts...)
		require.ErrorIs(t, err, mad.ErrMalformed)
	}
	_, err := executiveSays(t, "fabricinfo", 0x8D, make([]byte, 16))
	require.ErrorIs(t, err, mad.ErrMalformed)
}

func FuzzOmniPathReplies(f *testing.F) {
	types := sa.Types()
	for kind := range uint8(len(types)) {
		f.Add(kind, bytes.Repeat([]byte{0xFF}, 408), uint8(51))
		f.Add(kind, bytes.Repeat([]byte("=\x1b\"\x03"), 102), uint8(51))
	}
	f.Add(uint8(slices.Index(types, "cableinfo")), slices.Concat(halves(1, 128, 0x18, 129, 0x1B)...), uint8(9))
	f.Fuzz(func(t *testing.T, kind uint8, data []byte, words uint8) {
		outputType := types[int(kind)%len(types)]
		var options map[string]string
		if outputType == "path" || outputType == "trace" {
			options = map[string]string{"gidpair": "::1 ::2"}
		}
		result, err := sa.AskOmniPath(t.Context(), always(data, 8*int(words)), outputType, options)
		if err != nil {
			return
		}
		text := printedSafely(t, result)
		if strings.Contains(outputType, "csv") {
			assert.NotRegexp(t, `(?m)^"? *[-=+@]`, text, "a spreadsheet could run it")
		}
	})
}

// BenchmarkOmniPathPortInfo prints as many ports as a fabric of 4,000 hosts has.
func BenchmarkOmniPathPortInfo(b *testing.B) {
	const ports, stride = 16000, 384
	port := append(bytes.Repeat([]byte{0, 1}, 125), make([]byte, stride-250)...)
	source := always(bytes.Repeat(port, ports), stride)
	for b.Loop() {
		result, err := sa.AskOmniPath(b.Context(), source, "portinfo", nil)
		require.NoError(b, err)
		require.NoError(b, result.WriteText(io.Discard))
	}
}
