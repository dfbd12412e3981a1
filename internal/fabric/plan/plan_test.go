package plan_test

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"pmdaib/internal/fabric/plan"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/textfile"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(testenv.Data("plans/" + name))
	require.NoError(t, err)
	return string(content)
}

func TestEveryFormGivesTheSamePlan(t *testing.T) {
	ndt := fixture(t, "ndt.csv")
	_, rows, _ := strings.Cut(ndt, "\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(ndt, ",", "\t"))
	require.NoError(t, err)
	right, swapped := cluster().topology(t), cluster().with("leaf1:1=gpu2 mlx5_0:1", "leaf1:2=gpu1 mlx5_0:1").topology(t)
	for name, text := range map[string]string{
		"ndt": ndt, "topo": fixture(t, "ibdm.topo"), "workbook": fixture(t, "p2p.xlsx"), "UTF-16 with tabs": wide,
		"semicolons":    "\ufeffsep=;\r\n" + strings.NewReplacer(",", ";", "\n", "\r\n").Replace(ndt),
		"title":         "Cabling, \"hall\" 2,,,\n,,,,\n" + strings.ReplaceAll(ndt, "\n", "\n\n,,,,\n") + "7 cables\n",
		"capitals":      strings.ToUpper(ndt),
		"quoted":        `"` + strings.NewReplacer(",", `", "`, "\n", "\"\n\"").Replace(strings.TrimSpace(ndt)) + `"`,
		"notes":         strings.Replace(strings.Replace(ndt, "Data", `3" slack`, 1), "Data", "\"two\nlines\"", 1),
		"spare ports":   ndt + "leaf1,9,,\nleaf1,10,-,N/A\n#leaf1,1,gpu9,1\n",
		"twice":         ndt + ndt,
		"more columns":  "Cable #," + strings.ReplaceAll(ndt[1:len(ndt)-1], "\n", "\n#1,"),
		"source":        "Source,Source Port,Destination,Destination Port\n" + rows,
		"from":          "from_device,from_port,to_device,to_port\n" + rows,
		"a and b":       "Device A,Port A,Device B,Port B\n" + rows,
		"sides":         "A-Side Name,A-Side Port,Z-Side Name,Z-Side Port\n" + rows,
		"by order":      "Switch,Switch Port,Host,Host Port\n" + rows,
		"peer":          "Device,Port,Peer,Peer Port\n" + rows,
		"topo, mangled": "Hall 2 as built\n" + strings.ReplaceAll(strings.ToUpper(fixture(t, "ibdm.topo")), "   ", ""),
	} {
		t.Run(name, func(t *testing.T) {
			p := read(t, text)
			assert.Equal(t, 7, p.Cables())
			assert.Empty(t, check(t, p, nil, right))
			assert.Equal(t, []plan.Kind{plan.Swapped}, kinds(check(t, p, nil, swapped)))
		})
	}
}

// editedWorkbook returns the fixture with some text replaced in each of its parts.
func editedWorkbook(t testing.TB, oldNew ...string) string {
	t.Helper()
	packed := fixture(t, "p2p.xlsx")
	archive, err := zip.NewReader(strings.NewReader(packed), int64(len(packed)))
	require.NoError(t, err)
	var edited bytes.Buffer
	out := zip.NewWriter(&edited)
	for _, part := range archive.File {
		in, err := part.Open()
		require.NoError(t, err)
		content, err := io.ReadAll(in)
		require.NoError(t, err)
		w, err := out.Create(part.Name)
		require.NoError(t, err)
		_, err = strings.NewReplacer(oldNew...).WriteString(w, string(content))
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	return edited.String()
}

func TestAFaultyFileIsRefusedWithItsPlace(t *testing.T) {
	for want, text := range map[string]string{
		"plan:4: A port 1 is in two cables: to c port 1 here, and to b port 1 in line 2": header + "a,1,b,1\n\nc,1,A,Port 1\n",
		"plan:2: a port 1 is cabled to itself":                                           header + "a,1,a,1\n",
		`plan:2: the cell under "EndPort" is empty`:                                      header + "a,1,b\n",
		`plan:2: "3-Jan" is no port of a; if a spreadsheet`:                              header + "a,3-Jan,b,1\n",
		`plan:2: "0" is no port`:                                                         header + "a,0,b,1\n",
		`plan:2: "7.5" is no port`:                                                       header + "a,7.5,b,1\n",
		"plan:2: a device or a port is over 256 bytes":                                   header + strings.Repeat("a", 300) + ",1,b,1\n",
		"plan:2: a quotation mark is not closed":                                         header + "a,1,b,1,\"note\nc,1,d,1\n",
		"plan: the plan holds no cable":                                                  header,
		"plan: no row names a device and a port":                                         "a,1,b,1\n",
		"plan:1: this cable needs a line TYPE NAME":                                      "P1 -> SW b P1\n",
		"plan:3: want PORT -> TYPE NAME PORT":                                            "SW a\n P1 -> SW b P1\n P2 -> SW\n",
		"plan:3: want TYPE NAME":                                                         "SW a\n P1 -> SW b P1\nSW c d\n",
		"an .xls workbook":                                                               "\xd0\xcf\x11\xe0",
		"no sound .xlsx workbook":                                                        fixture(t, "p2p.xlsx")[:2000],
		"XML syntax error":                                                               editedWorkbook(t, `<row r="7">`, `<row r="7"><`),
		"a string that cannot exist":                                                     editedWorkbook(t, `t="s"><v>1<`, `t="s"><v>-1<`),
		"the count of strings is impossible":                                             editedWorkbook(t, `<worksheet `, `<worksheet count="-1" `),
		`plan: row 7 of sheet "Hosts": gpu1 port 1 is in two cables`:                     editedWorkbook(t, "gpu3", "gpu1"),
		"no row names a device and a port":                                               editedWorkbook(t, ">Name<", ">Colour<", "Port<", "Hue<"),
		`of sheet "Hosts": this header lacks a column`:                                   editedWorkbook(t, ">HCA/Port<", ">Slot<"),
	} {
		_, err := plan.Read("plan", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestOversizedFilesAreRefused(t *testing.T) {
	var bomb bytes.Buffer
	out := zip.NewWriter(&bomb)
	for _, name := range []string{"a.xml", "b.xml"} {
		_, err := out.CreateRaw(&zip.FileHeader{Name: name, UncompressedSize64: 1 << 63})
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	for _, r := range []io.Reader{&bomb, endless{}, io.MultiReader(strings.NewReader("PK\x03\x04"), endless{})} {
		_, err := plan.Read("plan", r)
		assert.ErrorIs(t, err, textfile.ErrTooLarge)
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"ndt.csv", "ibdm.topo", "p2p.xlsx"} {
		f.Add(fixture(f, name))
	}
	f.Add(header + "leaf1,sw1p1,gpu1,1\nleaf1,1/2,leaf9,Blade 1_Port 2/3\nleaf9,4,0x12,1\n")
	before, now := cluster().topology(f), cluster().without("leaf1:3", "leaf2:2").with("leaf1:9=gpu2 mlx5_0:1").topology(f, "leaf1:3")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := plan.Read("plan", strings.NewReader(text))
		if err != nil {
			assert.NotContains(t, err.Error(), "\x1b")
			return
		}
		found, _ := plan.Miscabling([]*plan.Plan{p}, before, now, nil)
		for _, m := range found {
			assert.NotEmpty(t, m.Ends)
			assert.NotContains(t, m.Text+m.Advice, "\x1b")
		}
	})
}
