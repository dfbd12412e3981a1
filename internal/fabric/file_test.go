package fabric_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/atomicfile"
	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
)

// The sample stands for the baselines on users' disks. Never regenerate it.
func TestBaselineOfTheFirstReleaseOpens(t *testing.T) {
	baseline, err := fabric.Load(testenv.Data("released/v1/baseline.cache"))
	require.NoError(t, err)
	assert.True(t, baseline.Complete())
	assert.Equal(t, report(t, mixed(t)), report(t, baseline))
	assert.Len(t, kinds(baseline, mixed(t, "4xFDR10", "4xQDR"), fabric.AllChecks), 2)
}

func TestSaveKeepsEverySpeedAndAnyDescription(t *testing.T) {
	const name = "a\x1b[2J\xff\tb"
	for _, link := range []string{"1xSDR", "8xDDR", "12xQDR", "4xFDR10", "4xFDR", "4xEDR", "2xHDR", "4xNDR", "4xXDR"} {
		saved := mixed(t, "4xHDR", link, "leaf1", name)
		path := filepath.Join(t.TempDir(), "baseline")
		require.NoError(t, saved.Save(path))
		loaded, err := fabric.Load(path)
		require.NoError(t, err)
		assert.Equal(t, link, loaded.Origin.Link.String())
		assert.Equal(t, name, loaded.Node(leaf1).Description)
		assert.Equal(t, report(t, saved), report(t, loaded))
	}
}

func TestACacheOpensDespiteADuplicatePortGUID(t *testing.T) {
	twins := mixed(t, "(2c90300001501)", "(2c90300001401)")
	assert.Equal(t, report(t, twins), report(t, parse(t, cache(t, twins))))
}

func TestWriteFileDestroysNothing(t *testing.T) {
	dir := t.TempDir()
	path, link, pipe := filepath.Join(dir, "file"), filepath.Join(dir, "link"), filepath.Join(dir, "pipe")
	require.NoError(t, os.WriteFile(path, []byte("good"), 0o600))
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))

	failure := errors.New("disk full")
	assert.ErrorIs(t, atomicfile.Write(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return failure
	}), failure)
	content, _ := os.ReadFile(path)
	assert.Equal(t, "good", string(content))

	assert.ErrorContains(t, mixed(t).Save(pipe), "not a regular file")
	require.NoError(t, mixed(t).Save(link))
	_, err := fabric.Load(path)
	assert.NoError(t, err)
	left, _ := os.ReadDir(dir)
	assert.Len(t, left, 3)
}

func TestJSONOfEmptyListsHasNoNull(t *testing.T) {
	var topology, differences strings.Builder
	require.NoError(t, mixed(t).WriteJSON(&topology, fabric.Style{}))
	require.NoError(t, fabric.WriteDifferencesJSON(&differences, nil))
	assert.Contains(t, topology.String(), `{"source":"file","complete":true,"origin":{"node":"0x0002c90300001100","port":1},"unreachable":[],"nodes":[{`)
	assert.JSONEq(t, `{"differences": []}`, differences.String())
}

func TestDescriptionsStayTextInEveryForm(t *testing.T) {
	topology := mixed(t, "leaf1", "\x1b]0;x\a\"];\\N&lt;")
	var asJSON, graph, ports bytes.Buffer
	require.NoError(t, topology.WriteJSON(&asJSON, fabric.Style{Names: fabric.Names{leaf2: "rack 2"}}))
	require.NoError(t, topology.WriteGraphviz(&graph, fabric.Style{}))
	require.NoError(t, topology.WritePorts(&ports, fabric.Style{}))
	assert.NotContains(t, report(t, topology)+asJSON.String()+graph.String()+ports.String(), "\x1b")
	assert.Contains(t, graph.String(), `label="?]0;x?\"];\\N&amp;lt;\n0x0002c9030000a100"`)
	assert.Equal(t, 16, strings.Count(graph.String(), " -- "))

	var parsed struct {
		Complete bool
		Nodes    []struct {
			Name, Description string
			Ports             []json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal(asJSON.Bytes(), &parsed))
	assert.True(t, parsed.Complete)
	assert.Equal(t, `?]0;x?"];\N&lt;`, parsed.Nodes[0].Name)
	assert.Equal(t, []string{"rack 2", "leaf2"}, []string{parsed.Nodes[1].Name, parsed.Nodes[1].Description})
	assert.JSONEq(t, `{"port": 2, "guid": "0x0002c9030000a100", "lid": 1, "lmc": 0, "state": "Active", "physical_state": "Link Up",
		"lanes": 2, "speed": "HDR", "gbps": 100, "peer": {"node": "0x0002c90300001200", "port": 1}}`, string(parsed.Nodes[0].Ports[2]))
}
