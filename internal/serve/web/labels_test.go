package web_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
)

func TestTheAgentTakesLabelsFromItsBaseline(t *testing.T) {
	path := testenv.Data("fabrics/labelled.topo")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	// The file names no origin, and the agent is to run on the host.
	const origin = "# Initiated from node 0002c90300000200 port 0002c90300000200\n"
	topology, err := fabric.Read(path, strings.NewReader(origin+string(text)))
	require.NoError(t, err)
	f := sim.New(topology)
	a := startAgent(t, f, collecting+"baseline = "+path+"\n")
	s := snapshotIn(t, a.awaitPage(anyPage))
	assert.Equal(t, map[int32]string{
		int32(indexOf(s, f.Port("leaf1:1"))):      "1/1/1",
		int32(indexOf(s, f.Port("node1 mlx5_0"))): "B24D0F0/1/1/0",
	}, s.Ports.Labels, "a label that is just the port's number is left out")
}

func TestLabelsAreShownAsText(t *testing.T) {
	// The collector passes on no such label, but the page may be of another host's making.
	const markup = `</script><img src=x onerror="window.ran=1">`
	f := sim.Small()
	s := capture(t, sourceOf(t, f))
	near, far := indexOf(s, f.Port("leaf1:2")), indexOf(s, f.Port("node02"))
	s.Ports.Labels = map[int32]string{int32(near): "1/2/1", int32(far): markup}
	s.Worst.Utilisation = []int32{int32(near)}
	s.Changes = &web.Notes{Count: 1, First: []web.Note{{
		Text: fmt.Sprintf(`%v:2 (1/2/1) "leaf1" is gone`, f.Node("leaf1").GUID), Node: web.None, Port: web.None,
	}}}
	b := startBrowser(t)
	b.open(savePage(t, s))

	assert.Contains(t, b.Text("#worst"), "leaf1 :2 (1/2/1) → node02 :1 ("+markup+")")
	assert.Contains(t, b.Text("#changes"), "leaf1:2 (1/2/1) is gone")
	b.Hover(b.at(near))
	assert.Contains(t, b.Text("#tip"), "Port 2 (1/2/1), LID 4 1 ("+markup+"), LID 8")
	assert.False(t, eval[bool](b, `'ran' in window`))
	assert.Zero(t, eval[int](b, `document.querySelectorAll('img').length`))
	assert.Empty(t, b.Problems)

	s.Ports.Labels = nil
	b.open(savePage(t, s))
	assert.Contains(t, b.Text("#worst"), "leaf1 :2 → node02 :1", "an older collector sends no labels")
}
