package plan_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric/plan"
)

// Any host can choose its description, so no clash of names may be more than an error.
func TestAnyNamesAndCablesGiveWellFormedMismatches(t *testing.T) {
	names := []string{
		"leaf1", "leaf1~2", "leaf2", "MF0;leaf2:MQM8700/U1", "MF0;leaf2:MQM8700/U2", "spine1", "ndr-leaf", "gpu1", "gpu1~2", "gpu1 mlx5_0", "gpu1 mlx5_0~2",
		"gpu1 mlx5_1", "gpu2 HCA-1", "GPU2", "MT4123 ConnectX6 Mellanox Technologies", "MT4123 ConnectX6 Mellanox Technologies~2",
	}
	devices, ports := []string{"leaf1", "leaf2", "spine1", "ndr-leaf", "gpu1", "gpu1 mlx5_0", "gpu2", "gpu3", "MT4123"}, []string{"1", "2", "3", "Port 2", "1/1", "sw1p2", "mlx5_0/P1", "mlx5_1", "U2/P1"}
	random, found := rand.New(rand.NewPCG(1, 1)), 0
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	recable := func(w wiring, cables int) wiring {
		end := func() string {
			name := pick(names)
			if isSwitch(name) {
				return fmt.Sprintf("%s:%d", name, 1+random.IntN(4))
			}
			return name + ":1"
		}
		for range cables {
			if a, b := end(), end(); a != b {
				w = w.with(a + "=" + b)
			}
		}
		return w
	}
	for range 3000 {
		before, text := recable(wire("spine1:9=leaf1:9"), 10), header
		for range 1 + random.IntN(4) {
			text += strings.Join([]string{pick(devices), pick(ports), pick(devices), pick(ports)}, ",") + "\n"
		}
		plans := []*plan.Plan{before.plan(t)}
		if typed, err := plan.Read("plan.csv", strings.NewReader(text)); err == nil {
			plans = append(plans, typed)
		}
		mismatches, _ := plan.Miscabling(plans[random.IntN(len(plans)):], before.topology(t), recable(before, 3).topology(t), nil)
		for _, mismatch := range mismatches {
			require.NotEmpty(t, mismatch.Ends, text)
			require.NotEmpty(t, mismatch.Advice, text)
			found++
		}
	}
	require.Greater(t, found, 1000)
}
