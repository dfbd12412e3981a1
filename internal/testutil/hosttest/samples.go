package hosttest

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// The sample hosts. Each exists as a capture in the corpus, and as a made-up
// tree with the same devices, which every clone has.
const (
	EightAdapters = "gpud"   // eight NDR adapters and an Ethernet bond
	MixedDrivers  = "procfs" // hfi1, a two-port mlx4 and mlx5
)

// UnfilledByHfi1 lists the files of the sample hfi1 port that hold no true count.
var UnfilledByHfi1 = []string{"symbol_error", "port_rcv_switch_relay_errors", "VL15_dropped", "port_xmit_wait"}

// Sample runs a test on the made-up tree of a sample host, and on its capture
// if the corpus is there.
func Sample(t *testing.T, name string, test func(t *testing.T, tree Tree)) {
	t.Run(name+" made up", func(t *testing.T) { test(t, MadeUp(t, name)) })
	t.Run(name+" captured", func(t *testing.T) { test(t, Captured(t, name)) })
}

// Captured returns a private copy of a tree from the corpus.
func Captured(t testing.TB, name string) Tree {
	archive, tree := testenv.Corpus(t, name+"/sys.tgz"), NewTree(t)
	output, err := exec.Command("tar", "-xzf", archive, "-C", tree.Root).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return tree
}

const (
	narrowFiles = "symbol_error link_error_recovery link_downed port_rcv_errors port_rcv_remote_physical_errors " +
		"port_rcv_switch_relay_errors port_xmit_discards port_xmit_constraint_errors port_rcv_constraint_errors " +
		"local_link_integrity_errors excessive_buffer_overrun_errors VL15_dropped port_xmit_wait " +
		"port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets"
	wideFiles = narrowFiles + " unicast_xmit_packets unicast_rcv_packets multicast_xmit_packets multicast_rcv_packets"
	mlx5Files = "lifespan out_of_buffer out_of_sequence duplicate_request packet_seq_err local_ack_timeout_err " +
		"req_cqe_error resp_cqe_error rx_read_requests rx_write_requests roce_adp_retrans"
)

// MadeUp builds a sample host. Like the captures, it has no links to drivers.
func MadeUp(t testing.TB, name string) Tree {
	tree := NewTree(t)
	switch name {
	case EightAdapters:
		for i := range 8 {
			tree.addMlx5(fmt.Sprint("mlx5_", i), "InfiniBand", "400 Gb/sec (4X NDR)")
		}
		tree.addMlx5("mlx5_bond_0", "Ethernet", "200 Gb/sec (2X NDR)")
		tree.Write("mlx5_1/ports/1/counters", Files{"link_downed": "255", "excessive_buffer_overrun_errors": "15"})
		tree.Write("mlx5_2/ports/1", Files{"state": "1: DOWN", "phys_state": "2: Polling"})
	case MixedDrivers:
		tree.Write("hfi1_0", Files{"fw_ver": "1.0.0", "board_id": "Omni-Path Adapter"})
		tree.addPort("hfi1_0/ports/1", "InfiniBand", "100 Gb/sec (4X EDR)", narrowFiles)
		tree.Write("mlx4_0", Files{"hca_type": "MT4099", "fw_ver": "2.0.0", "board_id": "MT_0000000003"})
		tree.addPort("mlx4_0/ports/1", "InfiniBand", "40 Gb/sec (4X QDR)", narrowFiles)
		tree.addPort("mlx4_0/ports/2", "InfiniBand", "40 Gb/sec (4X QDR)", narrowFiles)
		tree.addMlx5("mlx5_0", "InfiniBand", "25 Gb/sec (1X EDR)")
		tree.Write("mlx5_0", Files{"node_guid": "0002:c903:0000:0500"})
	default:
		t.Fatalf("there is no sample host %q", name)
	}
	return tree
}

func (tree Tree) addMlx5(device, linkLayer, rate string) {
	tree.Write(device, Files{"hca_type": "MT4129", "fw_ver": "28.0.0", "board_id": "MT_0000000007"})
	tree.addPort(device+"/ports/1", linkLayer, rate, wideFiles)
	tree.number(device+"/ports/1/hw_counters", mlx5Files)
}

func (tree Tree) addPort(dir, linkLayer, rate, counters string) {
	tree.Write(dir, Files{"link_layer": linkLayer, "rate": rate, "state": "4: ACTIVE", "phys_state": "5: LinkUp"})
	tree.number(dir+"/counters", counters)
}

// number writes 1, 2, 3 and so on into files, so that a mix-up of two shows.
func (tree Tree) number(dir, files string) {
	for i, file := range strings.Fields(files) {
		tree.Write(dir, Files{file: strconv.Itoa(i + 1)})
	}
}
