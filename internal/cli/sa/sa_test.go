package sa_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/cli/sa"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sourceFunc answers with a table's data and stride.
type sourceFunc func(request mad.Request) ([]byte, int, error)

func (f sourceFunc) Do(_ context.Context, request mad.Request) (*mad.Reply, error) {
	data, stride, err := f(request)
	return &mad.Reply{Request: request, Data: data, Stride: stride}, err
}

func always(data []byte, stride int) sourceFunc {
	return func(mad.Request) ([]byte, int, error) { return data, stride, nil }
}

const nodeStride = 112

func node(lid uint8, nodeType mad.NodeType, system, guid mad.GUID, description string) []byte {
	record := make([]byte, nodeStride)
	record[1] = lid
	mad.NodeTypeField.Set(record[mad.RecordInfoOffset:], uint64(nodeType))
	mad.NodeSystemGUID.Set(record[mad.RecordInfoOffset:], uint64(system))
	mad.NodeGUID.Set(record[mad.RecordInfoOffset:], uint64(guid))
	copy(record[mad.NodeRecordDescriptionOffset:], description)
	return record
}

func TestBadQueriesAreRefusedBeforeAnythingIsSent(t *testing.T) {
	silent := sourceFunc(func(request mad.Request) ([]byte, int, error) {
		t.Errorf("sent %+v", request)
		return nil, 0, mad.ErrTimeout
	})
	long := strings.Repeat("0x1,", 65)
	for query, want := range map[string]string{
		"scsc": "only on Omni-Path", "BfrCtrl": "only on Omni-Path", "nodes": "choose from saclassPortInfo, systemguid",
		"link pkey 1": "--pkey does not apply to link, which takes --lid", "fabricinfo lid 1": "takes no filter",
		"node sourcegid ::1": "--sourcegid does not apply to node", "trace guidlist 1;2": "--guidlist does not apply",
		"node lid 0": `--lid: "0" is not a number from 1`, "node lid 0x1g": "not a number", "mcmember lid leaf1": "multicast group's LID", "path SL 16": "--SL",
		"node type hub": "ca, sw or router", "node portguid 0xzz": "not a GUID", "node nodeguid 0": "GUID 0",
		"node portgid 10.0.0.1": "not a GID", "node desc " + strings.Repeat("x", 65): "1 to 64 bytes",
		"node portguid 1 portgid ::1":     "--portgid and --portguid select by the same field",
		"path guidpair 1,2 sourcegid ::1": "same field", "path guidpair 1": "a source and a destination",
		"path guidlist 1,2": "semicolon", "path guidlist " + long + ";" + long: "limit is 4096",
		"path": "paths need a source", "path lid 4": "--sourcegid", "trace": "needs a destination",
	} {
		words := strings.Fields(query)
		_, err := try(t, silent, words[0], words[1:]...)
		assert.ErrorContains(t, err, want, query)
	}
	assert.True(t, sa.IsType("SCSC"))
	assert.True(t, sa.IsType("saclassportinfo"))
	assert.False(t, sa.IsType("groupList"))
}

func TestEveryOptionAppliesToSomeType(t *testing.T) {
	for _, option := range sa.Options() {
		assert.True(t, slices.ContainsFunc(sa.Types(), func(outputType string) bool {
			_, err := sa.Prepare(outputType, map[string]string{option.Name: ""})
			return !strings.Contains(err.Error(), "does not apply")
		}), option.Name)
	}
}

func TestGIDsAndNumbersAsPeopleWriteThem(t *testing.T) {
	var templates [][]byte
	source := sourceFunc(func(request mad.Request) ([]byte, int, error) {
		templates = append(templates, request.Data)
		return nil, 0, nil
	})
	ask(t, source, "path", "sourcegid", "fe80::2:c903:1:203", "lid", "10")
	ask(t, source, "PATH", "sourcegid", " 0xFE80000000000000:0x0002C90300010203", "lid", "0XA")
	ask(t, source, "path", "sourcegid", "FE80:0000:0000:0000:0002:C903:0001:0203", "lid", "010")
	assert.Len(t, slices.CompactFunc(templates, bytes.Equal), 1)
}

func TestKeysAreNeverShown(t *testing.T) {
	for outputType, key := range map[string][2]int{"portinfo": {4, 12}, "sminfo": {12, 20}, "service": {32, 48}} {
		plain, keyed := make([]byte, 176), make([]byte, 176)
		copy(keyed[key[0]:key[1]], "0123456789abcdef")
		assert.Equal(t, objects(t, ask(t, always(plain, 176), outputType)), objects(t, ask(t, always(keyed, 176), outputType)))
	}
	_, err := sa.Prepare("pkey", map[string]string{"smkey": "0xsecret"})
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")
}

func TestKeyGoesOnlyWhereItIsNeeded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff# the SA's\r\n0x1234\r\n"), 0o600))
	keys := map[mad.Attribute]uint64{}
	ask(t, sourceFunc(func(request mad.Request) ([]byte, int, error) {
		keys[request.Attribute] = uint64(request.SAKey)
		return nil, 0, nil
	}), "vfinfo", "smkey-file", path)
	assert.Equal(t, map[mad.Attribute]uint64{mad.AttrPKeyTableRecord: 0x1234, mad.AttrNodeRecord: 0, 0x38: 0}, keys)
}

func TestSilenceAndRefusalsAreExplained(t *testing.T) {
	failing := func(err, forClassInfo error) sourceFunc {
		return func(request mad.Request) ([]byte, int, error) {
			if request.Attribute == mad.AttrClassPortInfo {
				return nil, 0, forClassInfo
			}
			return nil, 0, err
		}
	}
	_, err := try(t, failing(mad.StatusUnsupportedAttribute, nil), "linfdb")
	assert.ErrorIs(t, err, sa.ErrNotOffered)
	_, err = try(t, failing(mad.ErrTimeout, nil), "pkey", "smkey", "2")
	assert.ErrorContains(t, err, "--smkey is probably wrong")
	_, err = try(t, failing(mad.ErrTimeout, mad.ErrTimeout), "trace", "gidpair", "::1 ::2")
	assert.EqualError(t, err, "trace: no reply")

	none := ask(t, failing(mad.StatusNoRecords, nil), "link")
	assert.Empty(t, printed(t, none))
	assert.Empty(t, objects(t, none))
}

func TestDamagedTablesAreNotShown(t *testing.T) {
	two := slices.Concat(node(1, mad.NodeCA, 1, 1, "a"), node(2, mad.NodeCA, 2, 2, "b"))
	for _, c := range []struct {
		source sourceFunc
		want   error
	}{{always(two[:200], nodeStride), mad.ErrTruncated}, {always(two, 56), mad.ErrMalformed}, {always(two, 0), mad.ErrMalformed}} {
		_, err := try(t, c.source, "node")
		assert.ErrorIs(t, err, c.want)
	}
	assert.Equal(t, 2, ask(t, always(two[:nodeStride+mad.NodeRecordSize], nodeStride), "node").Len(), "the last record needs no padding")
}

func TestDescriptionsStayText(t *testing.T) {
	source := always(node(1, mad.NodeCA, 1, 1, "a\x1b[2J\"},\\\nLID 9\u202e\xff é"), nodeStride)
	const want = `a?[2J"},\ LID 9?? é`
	assert.Equal(t, want+"\n", printed(t, ask(t, source, "desc")))
	assert.Equal(t, []string{want}, column(t, ask(t, source, "node"), "Description"))
}

func TestTraceKeepsItsOrder(t *testing.T) {
	hop := func(nodeType mad.NodeType, id, entry, exit byte) []byte {
		record := make([]byte, 48)
		record[11], record[19], record[44], record[45] = byte(nodeType), id, entry, exit
		return record
	}
	result := ask(t, sourceFunc(func(request mad.Request) ([]byte, int, error) {
		assert.Equal(t, mad.MethodGetTraceTable, request.Method)
		lid := mad.LID(mad.PathDestinationLID.Get(request.Data))
		assert.EqualValues(t, 7, lid)
		return slices.Concat(hop(mad.NodeCA, 9, 0, 1), hop(mad.NodeSwitch, 5, 3, 17), hop(mad.NodeCA, 1, 2, 0)), 48, nil
	}), "trace", "sourcegid", node1GID, "lid", "7")
	assert.Equal(t, []string{"0x0000000000000009", "0x0000000000000005", "0x0000000000000001"}, column(t, result, "NodeID"))
	assert.Equal(t, []string{"CA", "Switch", "CA"}, column(t, result, "Type"))
	assert.Equal(t, []string{"0", "3", "2"}, column(t, result, "EntryPort"))
	assert.Equal(t, []string{"1", "17", "0"}, column(t, result, "ExitPort"))
}

func TestSummaryCountsEachNodeAndCableOnce(t *testing.T) {
	nodes := slices.Concat(node(1, mad.NodeSwitch, 7, 1, "spine"), node(2, mad.NodeSwitch, 7, 2, "leaf"),
		node(3, mad.NodeCA, 3, 3, "two ports"), node(4, mad.NodeCA, 3, 3, "two ports"), node(5, mad.NodeRouter, 5, 5, "router"))
	var links []byte
	for _, cable := range [][4]byte{{1, 1, 2, 1}, {2, 2, 3, 1}, {2, 3, 4, 2}, {2, 4, 5, 1}, {1, 5, 1, 6}, {1, 7, 99, 1}} {
		links = append(links, 0, cable[0], cable[1], cable[3], 0, cable[2], 0, 0, 0, cable[2], cable[3], cable[1], 0, cable[0], 0, 0)
	}
	source := sourceFunc(func(request mad.Request) ([]byte, int, error) {
		if request.Attribute == mad.AttrLinkRecord {
			return links, mad.LinkRecordSize, nil
		}
		return nodes, nodeStride, nil
	})
	assert.Equal(t, strings.Fields(`Adapters 1 Switches 2 Routers 1 Links 6 AdapterLinks 3 InternalAdapterLinks 0
		SwitchLinks 2 InternalSwitchLinks 2 LinksToUnknownNodes 1`), strings.Fields(printed(t, ask(t, source, "fabricinfo"))))
	assert.Equal(t, "spine\nleaf\ntwo ports\nrouter\n", printed(t, ask(t, source, "desc")))
	assert.Equal(t, 3, ask(t, source, "systemguid").Len())
	assert.Equal(t, 5, ask(t, source, "lid").Len())
}

func TestLinksOfALIDThatOpenSMRoundsDownComeFromTheWholeTable(t *testing.T) {
	links := []byte{0, 8, 1, 2, 0, 9, 0, 0, 0, 9, 2, 1, 0, 8, 0, 0, 0, 9, 3, 1, 0, 12, 0, 0}
	tables := 0
	source := sourceFunc(func(request mad.Request) ([]byte, int, error) {
		switch {
		case request.ComponentMask == 0:
			tables++
			return links, mad.LinkRecordSize, nil
		case mad.RecordLID.Get(request.Data) == 8:
			return links[:mad.LinkRecordSize], mad.LinkRecordSize, nil
		}
		return nil, 0, nil
	})
	assert.Equal(t, []string{"9"}, column(t, ask(t, source, "link", "lid", "8"), "ToLID"))
	assert.Zero(t, tables, "a query that finds links needs no table")
	assert.Equal(t, []string{"8", "12"}, column(t, ask(t, source, "link", "lid", "9"), "ToLID"))
	assert.Zero(t, ask(t, source, "link", "lid", "10").Len())
}

// printedSafely returns the text, having checked that neither it nor the JSON is spoilt by what a record holds.
func printedSafely(t *testing.T, result *sa.Result) string {
	var out bytes.Buffer
	require.NoError(t, result.WriteJSON(&out))
	assert.True(t, json.Valid(out.Bytes()))
	text := printed(t, result)
	assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }))
	return text
}

func FuzzReplies(f *testing.F) {
	f.Add(node(1, mad.NodeCA, 1, 1, "=cmd|\"\x1b"), uint8(nodeStride/8))
	f.Add(bytes.Repeat([]byte{0xFF}, 400), uint8(23))
	f.Fuzz(func(t *testing.T, data []byte, words uint8) {
		for _, outputType := range sa.Types() {
			var options []string
			if outputType == "path" || outputType == "trace" {
				options = []string{"guidpair", "1 2"}
			}
			result, err := try(t, always(data, 8*int(words)), outputType, options...)
			if err != nil {
				continue
			}
			text := printedSafely(t, result)
			if strings.Contains(outputType, "csv") {
				assert.False(t, strings.ContainsAny(text, `=+-@"`), "a spreadsheet could run %q", text)
			}
		}
	})
}

func FuzzOptions(f *testing.F) {
	for _, seed := range []string{"0x12", "fe80::1 fe80::2", "1 2;3", "0xfe80000000000000:0x1", "sw"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, option := range sa.Options() {
			for _, outputType := range []string{"node", "path", "mcmember", "vfinfo"} {
				if option.Name == "smkey-file" {
					continue
				}
				if result, err := try(t, always(nil, 0), outputType, option.Name, text); err == nil {
					assert.Zero(t, result.Len())
				}
			}
		}
	})
}

// BenchmarkPortInfo prints as many ports as a fabric of 4,000 hosts has.
func BenchmarkPortInfo(b *testing.B) {
	const ports, stride = 32000, 72
	data := bytes.Repeat([]byte{0x12, 0x41, 0x03}, ports*stride/3)
	query, err := sa.Prepare("portinfo", nil)
	require.NoError(b, err)
	for b.Loop() {
		result, err := query.Run(b.Context(), always(data, stride), sa.GID{})
		require.NoError(b, err)
		require.NoError(b, result.WriteText(io.Discard))
	}
}
