package sa_test

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestCongestionControlEqualsIbccquerys(t *testing.T) {
	testenv.Slow(t)
	fabric := sim.Small()
	socket := ibtest.Serve(t, fabric)
	client := socket.Client()
	for _, c := range []struct{ outputType, operation, ports, text string }{
		{"conginfo", "CI", "leaf1:1 node02", `CongestionInfo {{.Capabilities}} ControlTableCap {{.ControlTableBlocks}}`},
		{"swcongset", "SS", "leaf1:1 spine1:1", `Control_Map {{.ControlMap}} Victim_Mask {{.VictimPorts}} Credit_Mask {{.CreditStarvationPorts}}
			Threshold {{.Threshold}} Packet_Size {{.PacketSize}} CS_Threshold {{.CreditStarvationThreshold}}
			CS_ReturnDelay {{.CreditStarvationReturnDelay}} Marking_Rate {{.MarkingRate}}`},
		{"hficongset", "CS", "node02 node09", `Port_Control {{.PortControl}} Control_Map {{.ControlMap}} {{range entries .TimerBySL}} SL {{.Key}}
			CCTI_Timer {{.Value}} CCTI_Increase {{at $.IncreaseBySL .Key}} Trigger_Threshold {{at $.TriggerThresholdBySL .Key}}
			CCTI_Min {{at $.MinimumBySL .Key}} {{end}}`},
		{"hficongcon", "CT", "node02 node09", `{{if not (n .Block)}} CCTI_Limit {{.LastIndex}} {{end}} {{range entries .ShiftByIndex}}
			Entry {{.Key}} CCT_Shift {{.Value}} CCT_Multiplier {{at $.MultiplierByIndex .Key}} {{end}}`},
	} {
		for port := range strings.FieldsSeq(c.ports) {
			lid := fmt.Sprint(fabric.Port(port).LID())
			theirs := portMask.ReplaceAllStringFunc(socket.Run("ibccquery", c.operation, lid), listPorts)
			form{text: c.text, restated: `# .*`}.compare(t, theirs, objects(t, ask(t, client, c.outputType, "lid", lid)))
		}
	}
	assert.Zero(t, fabric.Stats().Sets)
}

var portMask = regexp.MustCompile(`[0-9a-f]{64}`)

// listPorts reads a mask as OpenSM writes one, with port 0 in the lowest bit.
func listPorts(digits string) (ports string) {
	mask, _ := new(big.Int).SetString(digits, 16)
	for port := range mask.BitLen() {
		if mask.Bit(port) == 1 {
			ports += fmt.Sprint(" ", port)
		}
	}
	return ports
}

func TestCongestionControlOfAFabricNamesItsSilentNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := sim.Small()
		client := fabric.Origin().Client(mad.Options{})
		defer client.Close()
		switches, all := ask(t, client, "swinfo").Len(), ask(t, client, "lid").Len()
		assert.Equal(t, switches, ask(t, client, "swcongset").Len())
		assert.Equal(t, all, ask(t, client, "conginfo").Len())
		assert.Zero(t, ask(t, client, "hficongset", "lid", fmt.Sprint(fabric.Port("leaf1:1").LID())).Len())

		fabric.Node("node05").SetSilence(sim.Silent)
		lid := fmt.Sprint(fabric.Port("node05").LID())
		adapters := objects(t, ask(t, client, "hficongset"))
		require.Len(t, adapters, all-switches)
		for _, adapter := range adapters {
			if fmt.Sprint(adapter["LID"]) == lid {
				assert.Equal(t, object{"LID": adapter["LID"], "Error": "no answer"}, adapter)
			} else {
				assert.Len(t, adapter["TimerBySL"], 16)
			}
		}
		_, err := try(t, client, "hficongset", "lid", lid)
		require.ErrorIs(t, err, mad.ErrTimeout)
	})
}

func TestNodesWithoutCongestionControlAreLeftOut(t *testing.T) {
	lacking := func(from mad.LID) sourceFunc {
		return func(request mad.Request) ([]byte, int, error) {
			switch {
			case request.Class == mad.ClassSA:
				return append(node(1, mad.NodeCA, 1, 1, "a"), node(2, mad.NodeCA, 2, 2, "b")...), nodeStride, nil
			case request.LID >= from:
				return nil, 0, mad.StatusUnsupportedAttribute
			}
			return make([]byte, 192), 0, nil
		}
	}
	assert.Equal(t, []string{"1"}, column(t, ask(t, lacking(2), "conginfo"), "LID"))
	_, err := try(t, lacking(1), "conginfo")
	require.ErrorContains(t, err, "no node gives its congestion control")
}
