package rows_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/text/safetext"
)

type writer func(io.Writer, iter.Seq[rows.Row]) error

func printed(t *testing.T, write writer, all ...rows.Row) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, write(&out, slices.Values(all)))
	return out.String()
}

func single(value rows.Value) rows.Row { return rows.Row{{Key: "v", Value: value}} }

func TestEachValueInEachForm(t *testing.T) {
	for _, test := range []struct {
		value           rows.Value
		text, json, csv string
	}{
		{rows.Number(uint64(math.MaxUint64)), "18446744073709551615", "18446744073709551615", "18446744073709551615"},
		{rows.Number(-3), "-3", "-3", "-3"},
		{rows.Decimal(2.5), "2.5", "2.5", "2.5"},
		{rows.Decimal(math.NaN()), "-", "null", ""},
		{rows.Percent(12), "12.0%", "12.0", "12.0"},
		{rows.Percent(math.Inf(1)), "-", "null", ""},
		{rows.Hex(0x2c9, 6), "0x0002c9", `"0x0002c9"`, "0x0002c9"},
		{rows.Hex(math.MaxUint64, 0), "0xffffffffffffffff", `"0xffffffffffffffff"`, "0xffffffffffffffff"},
		{rows.Bool(true), "yes", "true", "yes"},
		{rows.Bool(false), "no", "false", "no"},
		{rows.Number(7).When(false), "-", "null", ""},
		{rows.Text("a,\"b\"\x1b[2J\n"), `a,"b"?[2J `, `"a,\"b\"?[2J "`, `"a,""b""?[2J "`},
		{rows.List([]int{1, 2}, rows.Number), "1 2", "[1,2]", "1 2"},
		{rows.List(nil, rows.Text), "", "[]", ""},
		{rows.Object(single(rows.None)), "-", `{"v":null}`, "'-"},
	} {
		row := single(test.value)
		assert.Equal(t, test.text+"\n", printed(t, rows.WriteLines, row))
		assert.Equal(t, "[\n{\"v\":"+test.json+"}\n]\n", printed(t, rows.WriteJSON, row))
		assert.Equal(t, "v\n"+test.csv+"\n", printed(t, rows.WriteCSV, row))
	}
}

func TestFieldsKeepTheirOrderAndAnAbsentOneKeepsItsColumn(t *testing.T) {
	var first, second rows.Row
	first.Add("Skipped", rows.Absent)
	first.Add("Z", rows.Number(1))
	first.Add("Table", rows.Object(single(rows.Text("x"))))
	second.Add("Skipped", rows.Text(""))
	second.Add("Z", rows.None)
	second.Add("Table", rows.Object(nil))

	assert.Equal(t, "Z        1\nTable\n  v  x\n\nSkipped\nZ        -\nTable    none\n", printed(t, rows.WriteBlocks, first, second))
	assert.Equal(t, "Skipped,Z,Table\n,1,x\n,,\n", printed(t, rows.WriteCSV, first, second))
	assert.Equal(t, `[
{"Z":1,"Table":{"v":"x"}},
{"Skipped":"","Z":null,"Table":{}}
]
`, printed(t, rows.WriteJSON, first, second))
}

func TestNoRowsAreAnEmptyArrayOrNothing(t *testing.T) {
	assert.JSONEq(t, "[]", printed(t, rows.WriteJSON))
	for _, write := range []writer{rows.WriteBlocks, rows.WriteLines, rows.WriteCSV} {
		assert.Empty(t, printed(t, write))
	}
}

func TestTextIsNeverAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "＝1": "'＝1", "a=1": "a=1",
		"MF0;leaf1": "MF0;leaf1", "a;=1;+2": "a;'=1;'+2",
	} {
		assert.Equal(t, "v\n"+want+"\n", printed(t, rows.WriteCSV, single(rows.Text(text))))
	}
}

type fullDisk struct{}

var errFull = errors.New("full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestAFailedWriteIsReportedAndEndsTheRows(t *testing.T) {
	row := single(rows.Number(1))
	endless := func(yield func(rows.Row) bool) {
		for more := true; more; {
			more = yield(row)
		}
	}
	for _, write := range []writer{rows.WriteBlocks, rows.WriteLines, rows.WriteCSV, rows.WriteJSON} {
		assert.ErrorIs(t, write(fullDisk{}, endless), errFull)
		assert.ErrorIs(t, write(fullDisk{}, slices.Values([]rows.Row{row})), errFull)
	}
}

func TestADocumentInBothForms(t *testing.T) {
	var document rows.Document
	links := document.Table("links", "peer_name", "gbit_s")
	links.Add(rows.Text("leaf\t1"), rows.Decimal(200))
	links.Add(rows.None, rows.Decimal(2.5))
	document.Table("empty", "lid")
	document.Note("%s is silent.", "node\a")
	document.Set("group", rows.Text("All"))

	var text, encoded strings.Builder
	require.NoError(t, document.WriteText(&text))
	assert.Equal(t, `group:  All

PEER NAME  GBIT/S
leaf 1     200
-          2.5

LID

node? is silent.
`, text.String())
	require.NoError(t, document.WriteJSON(&encoded))
	assert.Equal(t,
		`{ "group": "All", "links": [ { "peer_name": "leaf 1", "gbit_s": 200 }, { "peer_name": null, "gbit_s": 2.5 } ], `+
			`"empty": [], "notes": [ "node? is silent." ] }`,
		strings.Join(strings.Fields(encoded.String()), " "))
}

func FuzzTextReadsBack(f *testing.F) {
	f.Add("plain")
	f.Add("\"\\,<é\u2028\xff\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		row, want := single(rows.Text(text)), safetext.Terminal(text)
		row.Add("next", rows.Number(1))

		var decoded []struct{ V string }
		require.NoError(t, json.Unmarshal([]byte(printed(t, rows.WriteJSON, row)), &decoded))
		assert.Equal(t, []struct{ V string }{{want}}, decoded)

		lines, err := csv.NewReader(strings.NewReader(printed(t, rows.WriteCSV, row))).ReadAll()
		require.NoError(t, err)
		require.Len(t, lines, 2)
		unmarked := strings.NewReplacer("'", "")
		assert.Equal(t, unmarked.Replace(want), unmarked.Replace(lines[1][0]), "only apostrophes are added")
	})
}
