package fabric_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func loadNames(t testing.TB, text string) (fabric.Names, error) {
	t.Helper()
	return fabric.LoadNames(writeTemporary(t, text))
}

func TestNodeNameMap(t *testing.T) {
	names, err := loadNames(t, "\ufeff# racks\r\n\r\n  0X0A \"rack #1\" # top\r\n0xa \"again\"\n11\tbare name # note\n000000000000000c “c”\n")
	require.NoError(t, err)
	assert.Equal(t, fabric.Names{10: "rack #1", 11: "bare name", 12: "c"}, names)

	names, err = loadNames(t, "Node names, hall B\n==========\n$ cat names\n0x1 a\n")
	require.NoError(t, err)
	assert.Equal(t, fabric.Names{1: "a"}, names)

	for text, want := range map[string]string{
		"leaf 0x2\n0x1 a": "saved:1: want a node GUID",
		"only a title":    "saved:1: want a node GUID",
		"0x1 a\nleaf 0x2": "saved:2: want a node GUID",
		"0002:c903:0:1 a": "saved:1: want a node GUID",
	} {
		_, err := loadNames(t, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestABlankNameCostsOnlyItself(t *testing.T) {
	names, err := fabric.LoadNames(testenv.Data("fabrics/blank-name.map"))
	require.NoError(t, err)
	assert.Equal(t, fabric.Names{0x0002c90300000100: "one", 0x0002c90300000300: "three"}, names)

	// infiniband-diags would make these comments the names.
	names, err = loadNames(t, "0x1 # spare\n0x2# spare\n0x3 \"\" # spare\n")
	require.NoError(t, err)
	assert.Empty(t, names)
}

func TestNamesEqualThoseOfIbnetdiscover(t *testing.T) {
	ibnetdiscover := testenv.Tool(t, "ibnetdiscover")
	for _, lines := range []string{
		`GUID ""`, `GUID`, `GUID "`, `GUID "not closed`, `GUID ""doubled""`, `GUID "quoted" and more`, `  GUID	bare name`,
		"GUID \"\"\nGUID \"second\"", "GUID first\nGUID second", fmt.Sprintf("%d decimal", leaf1), fmt.Sprintf("0%o octal", leaf1),
	} {
		text := strings.ReplaceAll(lines, "GUID", leaf1.String()) + "\n" + spine.String() + " core\n"
		path := writeTemporary(t, text)
		want, err := exec.Command(ibnetdiscover, "-S", "--node-name-map", path, "--load-cache", writeTemporary(t, cache(t, mixed(t)))).Output()
		require.NoError(t, err)
		require.Contains(t, string(want), "core")

		names, err := fabric.LoadNames(path)
		require.NoError(t, err)
		var got strings.Builder
		require.NoError(t, mixed(t).WriteNodes(&got, fabric.Style{Names: names}, mad.NodeSwitch))
		assert.ElementsMatch(t, strings.Split(string(want), "\n"), strings.Split(got.String(), "\n"), lines)
	}
}

func FuzzLoadNames(f *testing.F) {
	f.Add("# note\n0x1 \"a\"\n2 b # c\n")
	f.Fuzz(func(t *testing.T, text string) {
		names, _ := loadNames(t, text)
		for _, name := range names {
			require.NotEmpty(t, name)
		}
	})
}
