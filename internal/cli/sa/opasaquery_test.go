package sa_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/sa"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// This file holds us to Omni-Path's own opasaquery. Both ask one server, which
// has random records. What opasaquery prints is then written again from our
// JSON, by the forms in opasaquery_forms_test.go, and must agree word for word.

// form is one of opasaquery's output types.
type form struct {
	types     string // with -I after those that are asked in InfiniBand's format
	attribute mad.Attribute
	size      int
	// tame gives a random record's text and codes values that can be printed.
	tame func(r sample)
	text string
	// restated matches what only says again in words what has been printed as a number.
	restated string
	// filters are options for both programs, as LETTER=VALUE with | between them.
	filters string
}

// sample is the nth random record of a table.
type sample struct {
	data   []byte
	n      int
	random *rand.Rand
}

func (r sample) set(offset, width uint16, value uint64) {
	mad.Field{Offset: offset, Width: width}.Set(r.data, value)
}

func (r sample) below(offset, width uint16, limit uint64) {
	r.set(offset, width, r.random.Uint64N(limit))
}

func (r sample) among(offset, width uint16, values ...uint64) {
	r.set(offset, width, values[r.random.IntN(len(values))])
}

// word writes letters, and pads them.
func (r sample) word(firstByte, size, most int, padding byte) {
	letters := 1 + r.random.IntN(most)
	for i := range size {
		r.data[firstByte+i] = padding
		if i < letters {
			r.data[firstByte+i] = 'a' + byte(r.random.IntN(26))
		}
	}
}

func (r sample) name(firstByte int) { r.word(firstByte, 64, 63, 0) }

// records are enough for each reason why a link went down.
func (f form) records(seed uint64) (records [][]byte) {
	const count = 64
	random := rand.New(rand.NewPCG(seed, uint64(f.attribute)))
	for n := range count {
		r := sample{make([]byte, f.size), n, random}
		for i := range r.data {
			r.data[i] = byte(random.Uint32())
		}
		if f.tame != nil {
			f.tame(r)
		}
		records = append(records, r.data)
	}
	// We sort what we print, and opasaquery does not.
	slices.SortFunc(records, slices.Compare)
	return records
}

func askExecutive(t *testing.T, executive *patest.Executive, outputType string, asInfiniBand bool, options map[string]string) (*sa.Result, error) {
	t.Helper()
	client, err := fe.Dial(t.Context(), "tcp", executive.Address, nil)
	require.NoError(t, err)
	defer client.Close()
	return sa.AskServer(t.Context(), client, outputType, options, asInfiniBand)
}

// askBoth returns what each program made of a query, and the last request of each.
func askBoth(t *testing.T, executive *patest.Executive, outputType, filter string) (ours *sa.Result, theirs string, ourRequest, theirRequest []byte) {
	t.Helper()
	outputType, asInfiniBand := strings.CutSuffix(outputType, "-I")
	args, options := []string{"-o", strings.Replace(outputType, "saclassPortInfo", "classportinfo", 1)}, map[string]string{}
	if asInfiniBand {
		args = append(args, "-I")
	}
	if outputType == "path" || outputType == "trace" {
		filter += ";x=0xfe80000000000001:0x00117501a0000380"
	}
	for setting := range strings.SplitSeq(strings.Trim(filter, ";"), ";") {
		letter, text, _ := strings.Cut(setting, "=")
		for _, option := range sa.Options() {
			if letter != "" && option.Shorthand == letter {
				options[option.Name] = text
				args = append(args, "-"+strings.Replace(letter, "p", "g", 1), text) // Its -p is the TCP port.
			}
		}
	}
	theirs, succeeded := patest.RunClient(t, "opasaquery", executive.Address, patest.Parameters(t, ""), args...)
	require.True(t, succeeded, theirs)
	requests := executive.TakeRequests()
	require.Len(t, requests, 1)

	ours, err := askExecutive(t, executive, outputType, asInfiniBand, options)
	require.NoError(t, err)
	ourRequests := executive.TakeRequests()
	require.Len(t, ourRequests, 2, "the first tells an Executive from a collector")
	return ours, theirs, ourRequests[1], requests[0]
}

func TestEveryTypeAndFilterAgreesWithOpasaquery(t *testing.T) {
	testenv.Slow(t)
	executive := patest.StartExecutive(t)
	var covered []string
	for _, f := range forms() {
		for outputType := range strings.FieldsSeq(f.types) {
			covered = append(covered, outputType)
			t.Run(outputType, func(t *testing.T) {
				for seed, filter := range strings.Split(f.filters, "|") {
					executive.Hold(f.attribute, f.table(uint64(seed))...)
					ours, theirs, ourRequest, theirRequest := askBoth(t, executive, outputType, filter)
					assert.Equal(t, fmt.Sprintf("%x", theirRequest), fmt.Sprintf("%x", ourRequest), filter)
					require.Positive(t, ours.Len())
					f.compare(t, theirs, objects(t, ours))
				}
			})
		}
	}
	assert.Subset(t, covered, sa.Types())
}

// table cuts a cable's page in two, as the SA does.
func (f form) table(seed uint64) [][]byte {
	records := f.records(seed)
	if f.types != "cableinfo" {
		return records
	}
	var halves [][]byte
	for _, record := range records {
		for half := range 2 {
			r := sample{data: slices.Concat(record[:8], record[8+64*half:][:64])}
			r.set(40, 8, 63<<1)
			r.set(48, 12, uint64(128+64*half))
			halves = append(halves, r.data)
		}
	}
	return halves
}

// Without a port of its own, opasaquery starts this trace at LID 0, which the SA refuses.
func TestATraceToALIDStartsAtTheSourceWhereOpasaqueryHasNone(t *testing.T) {
	testenv.Slow(t)
	executive := patest.StartExecutive(t)
	executive.Hold(0x39, make([]byte, 40))
	_, _, ours, theirs := askBoth(t, executive, "trace", "l=7")
	const bySourceGID, bySourceLID, sourceGID = 1 << 3, 1 << 5, mad.SADataOffset + 24
	assert.Zero(t, mad.PathSourceLID.Get(theirs[mad.SADataOffset:]))
	mad.SAComponentMask.Set(theirs, mad.SAComponentMask.Get(theirs)&^bySourceLID|bySourceGID)
	copy(theirs[sourceGID:], netip.MustParseAddr("fe80:0:0:1:11:7501:a000:380").AsSlice())
	assert.Equal(t, theirs, ours)
}

var (
	secrets = regexp.MustCompile(`(M_KEY|SM_Key): +0x\w+`)
	// A time is printed as 4.096 µs times a power of two, and we give the power.
	times = regexp.MustCompile(`(RespTime|Timeout|PktLifeTime|HoQLife|HOQLife|Subnet):( *\d+ [a-z]+ ?,?)+`)
	spans = regexp.MustCompile(`\d+ [a-z]+`)
	// Text between ‹ and › may be abbreviated.
	tokens = regexp.MustCompile(`0x[0-9a-f]+|\d+|[a-z]+|‹|›`)
)

func (f form) compare(t *testing.T, theirs string, ours []object) {
	t.Helper()
	theirs = secrets.ReplaceAllString(theirs, "")
	theirs = times.ReplaceAllStringFunc(theirs, func(labelled string) string {
		return spans.ReplaceAllStringFunc(labelled, func(span string) string {
			duration, err := time.ParseDuration(strings.Replace(span, " ", "", 1))
			require.NoError(t, err)
			return fmt.Sprint(math.Round(math.Log2(float64(duration) / 4096)))
		})
	})
	if f.restated != "" {
		theirs = regexp.MustCompile(f.restated).ReplaceAllString(theirs, "$1")
	}
	var rewritten strings.Builder
	form := template.Must(template.New("").Funcs(formFuncs).Parse(f.text + "\n"))
	for _, record := range ours {
		require.NoError(t, form.Execute(&rewritten, record))
	}

	want, mayBeShort := tokens.FindAllString(strings.ToLower(theirs), -1), false
	var agreed []string
	for _, token := range tokens.FindAllString(strings.ToLower(rewritten.String()), -1) {
		if token == "‹" || token == "›" {
			mayBeShort = token == "‹"
			continue
		}
		if len(want) == 0 || !sameToken(want[0], token, mayBeShort) {
			require.Failf(t, "outputs differ", "after %v we have %q, and opasaquery %v",
				agreed[max(0, len(agreed)-12):], token, want[:min(6, len(want))])
		}
		agreed, want = append(agreed, token), want[1:]
	}
	require.Empty(t, want[:min(20, len(want))], "only opasaquery prints this")
}

func sameToken(theirs, ours string, mayBeShort bool) bool {
	if a, b := number(theirs), number(ours); a != nil && b != nil {
		return a.Cmp(b) == 0
	}
	return theirs == ours || mayBeShort && regexp.MustCompile("^"+strings.Join(strings.Split(theirs, ""), ".*")).MatchString(ours)
}

// number returns nil for anything else.
func number(text string) *big.Int {
	base := 10
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex {
		text, base = digits, 16
	}
	n, _ := new(big.Int).SetString(text, base)
	return n
}

// unsigned is 0 for a field that is absent.
func unsigned(value any) uint64 {
	return cmp.Or(number(fmt.Sprint(value)), new(big.Int)).Uint64()
}

type entry struct{ Key, Value any }

var formFuncs = template.FuncMap{
	"n":   unsigned,
	"add": func(a, b any) uint64 { return unsigned(a) + unsigned(b) },
	"sub": func(a, b any) uint64 { return unsigned(a) - unsigned(b) },
	"mul": func(a, b any) uint64 { return unsigned(a) * unsigned(b) },
	"mod": func(a, b any) uint64 { return unsigned(a) % unsigned(b) },
	"div": func(a, b any) uint64 { return unsigned(a) / unsigned(b) },
	"bit": func(a any, bit int) bool { return unsigned(a)>>bit&1 != 0 },
	"is":  func(a any, b string) bool { return fmt.Sprint(a) == b },
	"has": func(a any, b string) bool { return strings.Contains(fmt.Sprint(a), b) },
	"f":   func(a any) (float64, error) { return strconv.ParseFloat(fmt.Sprint(a), 64) },
	// pick chooses a word by a number.
	"pick": func(a any, words ...string) string { return words[unsigned(a)] },
	"on":   func(a any) string { return []string{"off", "on"}[unsigned(a)] },
	// as puts each second word in place of the one before it.
	"as": func(a any, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(fmt.Sprint(a)) },
	// short leaves out a code without a name, for which opasaquery prints question marks.
	"short": func(a any) string {
		return "‹" + regexp.MustCompile(`^code \d+`).ReplaceAllString(fmt.Sprint(a), "") + "›"
	},
	"gid": func(a any) string {
		gid := netip.MustParseAddr(fmt.Sprint(a)).AsSlice()
		return fmt.Sprint(binary.BigEndian.Uint64(gid), binary.BigEndian.Uint64(gid[8:]))
	},
	"at": func(table map[string]any, key any) uint64 { return unsigned(table[fmt.Sprint(key)]) },
	"entries": func(table map[string]any) (entries []entry) {
		for _, key := range slices.SortedFunc(maps.Keys(table), func(a, b string) int { return number(a).Cmp(number(b)) }) {
			entries = append(entries, entry{key, table[key]})
		}
		return entries
	},
	"split": func(a any) []string { return strings.Split(fmt.Sprint(a), ",") },
	// mask turns a list of ports back into the bits of one position.
	"mask": func(ports, position any) (mask uint64) {
		for port := range strings.SplitSeq(fmt.Sprint(ports), ",") {
			mask |= 1 << (unsigned(port) - 64*unsigned(position))
		}
		return mask
	},
	"when": func(a any) (string, error) {
		moment, err := time.Parse(time.RFC3339, fmt.Sprint(a))
		return moment.Format("January 02, 03:04:05 PM"), err
	},
}
