package pmda_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/performancecopilot/speed/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pdu"
	"pmdaib/pmda"
)

// Whatever a handler does, the reply has the requested sets, and blocks that
// fill the rest of it exactly, as PCP 7 insists.
func TestResultSurvivesAnyHandler(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	choices := []uint32{itemU32, itemU64, itemFloat, itemString, itemCount}
	pick := func() uint32 { return choices[random.IntN(len(choices))] }
	handler := scripted{toy: newToy(0), fetch: func(request *pmda.FetchRequest, result *pmda.Result) {
		clear(request.PMIDs)
		for range random.IntN(10) {
			item := pick()
			if random.IntN(10) > 0 {
				result.Begin(toyID(item))
			}
			for i := range random.Int32N(4) {
				switch item {
				case itemU32:
					result.Uint32(i, 7)
				case itemU64:
					result.Uint64(i, 7)
				case itemFloat:
					result.Float(i, 7)
				case itemString:
					result.String(i, "abcdefg"[:random.IntN(8)])
				default:
					result.Fail(pmda.Error(random.Int32N(3) - 1))
				}
			}
		}
	}}
	for range 1000 {
		items := []uint32{pick(), pick(), pick(), pick()}
		reply := converse(t, handler, fetch(items...))[0]
		sets := setsOf(t, reply)
		require.Len(t, sets, len(items))
		size := 12
		for i, set := range sets {
			require.EqualValues(t, toyID(items[i]), set.PMID)
			size += 8 + 4*min(max(set.Count, 0), 1)
			for n := range set.Count {
				value, err := set.Value(n, speed.MetricType(items[i]))
				require.NoError(t, err)
				require.True(t, items[i] == itemString || value.Uint == 7 || value.Float == 7)
				size += 8 + map[uint32]int{itemU64: 12, itemFloat: 8, itemString: 8 + len(value.Text)&^3}[items[i]]
			}
		}
		require.Len(t, reply.Body, size)
	}
}

func TestOverlongStringFailsItsMetric(t *testing.T) {
	agent := newToy(0)
	agent.stored[itemString].Text = strings.Repeat("x", 1<<24-5)
	sets := setsOf(t, converse(t, agent, fetch(itemString, itemU64))[0])
	assert.Equal(t, []int{int(pmda.ErrTooBig), 1}, []int{sets[0].Count, sets[1].Count})
}

func TestProfileAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var requests []pdu.Buffer
	var checks []func(*pmda.Profile)
	for range 300 {
		global, state := random.Uint32N(2), random.Uint32N(2)
		span := []int32{10, 1000, math.MaxInt32}[random.IntN(3)]
		listed := make([]int32, random.IntN(20))
		words := []uint32{0, global, 2, 0, uint32(colours), 1, 1, 0, uint32(wide), state, uint32(len(listed)), 0, 10}
		for i := range listed {
			listed[i] = random.Int32N(span) - 1
			words = append(words, uint32(listed[i]))
		}
		requests = append(requests, message(pdu.Profile, words...), fetch())
		checks = append(checks, func(profile *pmda.Profile) {
			selection := profile.Select(wide)
			for _, instance := range append([]int32{-1, 0, 1, 63, 64, math.MaxInt32, random.Int32N(span)}, listed...) {
				require.Equal(t, slices.Contains(listed, instance) == (state == 1), selection.Has(instance))
			}
			require.Equal(t, state == 0 && len(listed) == 0, selection.All())
			only, ok := selection.Only()
			require.Equal(t, state == 1, ok)
			require.True(t, !ok || slices.Equal(only, slices.Compact(slices.Sorted(slices.Values(listed)))))
			require.True(t, profile.Select(colours).Has(10))
			require.Equal(t, global == 0, profile.Select(wide+1).Has(3))
			require.True(t, profile.Select(pmda.NoInDom).All())
		})
	}
	converse(t, scripted{toy: newToy(0), fetch: func(request *pmda.FetchRequest, _ *pmda.Result) {
		checks[0](&request.Profile)
		checks = checks[1:]
	}}, requests...)
	assert.Empty(t, checks)
}

func instanceLabels() pdu.Buffer {
	return message(pdu.LabelRequest, uint32(wide), uint32(pmda.LabelInstances))
}

func TestLabelIndexMatchesItsJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	names := []string{"a", "a_", "a0", "aa", "B", "b", "node"}
	want := make([]map[string]bool, 200) // by instance, whether each label is optional
	reply := converse(t, scripted{labels: func(labels *pmda.Labels) {
		for i := range want {
			want[i] = map[string]bool{}
			labels.Begin(int32(i))
			for range (len(want) - 1 - i) % 9 { // the last set is empty
				name, optional := names[random.IntN(len(names))], random.IntN(2) == 0
				value := string([]byte{byte(random.Uint32()), byte(random.Uint32())})
				want[i][name] = optional
				if optional {
					labels.AddOptional(name, value)
				} else {
					labels.Add(name, value)
				}
			}
		}
	}}, instanceLabels())[0]

	d := pdu.NewDecoder(reply.Body)
	d.Bytes(12)
	require.EqualValues(t, len(want), d.Uint32())
	var end uint32
	for i := range want {
		require.EqualValues(t, i, d.Uint32())
		require.EqualValues(t, len(want[i]), d.Uint32())
		start := d.Uint32() - pdu.HeaderSize
		end = start + d.Uint32()
		text := string(reply.Body[start:end])
		require.Regexp(t, `^[ -\[\]-~]*$`, text)
		var values map[string]string
		if len(want[i]) > 0 {
			require.NoError(t, json.Unmarshal([]byte(text), &values))
		}
		for _, name := range slices.Sorted(maps.Keys(want[i])) {
			key, value := d.Uint32(), d.Uint32()
			require.Equal(t, name, text[key>>16:][:key>>8&0xff])
			require.Equal(t, map[bool]uint32{false: 0x20, true: 0xa0}[want[i][name]], key&0xff)
			require.Equal(t, `"`+values[name]+`"`, text[value>>16:][:value&0xffff])
		}
	}
	assert.Len(t, reply.Body, int(end), "PCP 7 wants the PDU to end with the last set's JSON")
}

func TestLabelsPastTheLimitsFail(t *testing.T) {
	answer := func(add func(*pmda.Labels)) pmda.Error {
		return codeOf(t, converse(t, scripted{labels: add}, instanceLabels())[0])
	}
	for _, name := range []string{"", "_a", "1", "a.b", `a"`, "é", strings.Repeat("a", 255)} {
		assert.Equal(t, pmda.ErrName, answer(func(l *pmda.Labels) { l.Add(name, "") }), name)
	}
	assert.Equal(t, pmda.ErrTooBig, answer(func(l *pmda.Labels) { l.Add("a", strings.Repeat("x", 65527)) }))
	assert.Equal(t, pmda.ErrTooBig, answer(func(l *pmda.Labels) {
		for i := range 255 {
			l.AddInt(fmt.Sprint("a", i), 0)
		}
	}))
}
