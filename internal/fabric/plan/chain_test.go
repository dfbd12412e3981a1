package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric/plan"
)

// racks has 32 adapters on each leaf, and leaves ports 33 to 40 free.
func racks(leaves int) wiring {
	w := wiring{}
	for n := range 32 * leaves {
		a, b := fmt.Sprintf("leaf%d:%d", n/32, 1+n%32), fmt.Sprintf("gpu%d mlx5_%d:1", n/4, n%4)
		w[a], w[b] = b, a
	}
	return w
}

// repair does as a technician is told, and never puts a plug in a port that has one.
func repair(t *testing.T, w wiring, m plan.Mismatch) {
	advice, _, _ := strings.Cut(m.Advice, " If the change")
	if m.Steps != nil {
		advice = strings.Join(m.Steps, " ")
	}
	portPattern := regexp.MustCompile(`(leaf\d+|gpu\d+ mlx5_\d) port \d+`)
	var inHand string
	plug := func(far, port string) {
		require.Empty(t, w[port], advice)
		w[far], w[port] = port, far
	}
	for step := range strings.SplitSeq(advice, ". ") {
		ports := portPattern.FindAllString(step, -1)
		for i := range ports {
			ports[i] = strings.Replace(ports[i], " port ", ":", 1)
		}
		far := w[ports[0]]
		switch strings.Fields(step)[0] {
		case "Swap":
			other := w[ports[1]]
			w.pull(ports...)
			plug(far, ports[1])
			plug(other, ports[0])
		case "Pull":
			inHand = far
			w.pull(ports[0])
		case "Move":
			w.pull(ports[0])
			plug(far, ports[1])
		case "Put":
			plug(inHand, ports[0])
		default:
			require.Fail(t, "unknown step", step)
		}
	}
}

func TestEachRotationOrShiftIsOneMismatchWhoseAdviceRepairsIt(t *testing.T) {
	right := racks(4)
	planned, before := right.plan(t), right.topology(t)
	for seed := range uint64(100) {
		random, now := rand.New(rand.NewPCG(seed, 0)), maps.Clone(right)
		ports := slices.DeleteFunc(slices.Sorted(maps.Keys(right)), func(port string) bool { return !isSwitch(port) })
		random.Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
		var want []plan.Kind
		for i := range 1 + random.IntN(5) {
			length := 2 + random.IntN(1+random.IntN(20))
			group, kind, last := ports[:length], plan.Swapped, ports[0]
			if random.IntN(3) == 0 {
				kind, last = plan.Misplaced, fmt.Sprint("leaf0:", 33+i)
			}
			for k, target := range append(slices.Clone(group[1:]), last) {
				now = now.with(target + "=" + right[group[k]])
			}
			ports, want = ports[length:], append(want, kind)
		}
		current := now.topology(t)
		for _, found := range [][]plan.Mismatch{check(t, planned, before, current), check(t, nil, before, current)} {
			require.ElementsMatch(t, want, kinds(found), "seed %d", seed)
			repaired := maps.Clone(now)
			for _, m := range found {
				repair(t, repaired, m)
				assert.Less(t, len(m.Text+m.Advice), 1000)
			}
			require.Equal(t, right, repaired, "seed %d", seed)
		}
	}
}

func BenchmarkLargeFabric(b *testing.B) {
	right := racks(1200)
	for n := range 95_600 { // With these, there are 134,000 cables.
		near, far := fmt.Sprintf("spine%d:%d", n/40, 1+n%40), fmt.Sprintf("topspine%d:%d", n%2390, 1+n/2390)
		right[near], right[far] = far, near
	}
	before, now := right.topology(b), right.with("leaf0:1=gpu0 mlx5_1:1", "leaf0:2=gpu0 mlx5_0:1").topology(b)
	text := written(b, before)
	planned := read(b, text)
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			read(b, text)
		}
	})
	for name, p := range map[string]*plan.Plan{"plan and baseline": planned, "baseline": nil} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.Len(b, check(b, p, before, now), 1)
			}
		})
	}
}
