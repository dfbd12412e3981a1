package metrics

import (
	"slices"
	"strings"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/device/host"
)

// driverMetrics are the files of hw_counters: all of them by instance, and the
// well-known ones by name.
func driverMetrics() []metric {
	metrics := slices.Concat(
		anyDriverMetrics("hca.hw.", adapterDriverCluster, adapterDriverInDom, "device"),
		anyDriverMetrics("port.hw.", portDriverCluster, portDriverInDom, "local port"),
	)
	for _, known := range knownDriverCounters() {
		files := strings.Fields(known.files)
		help := known.help + "\nFrom hw_counters/" + strings.Join(files, " or ") + ", on local ports whose driver has it."
		metrics = append(metrics, fileMetric("hw."+files[0], metricID{portDriverCluster, known.item}, known.kind, help,
			func(p *host.Port) (file *host.Value[uint64]) {
				for i := 0; file == nil && i < len(files); i++ {
					file = p.HW.Find(files[i])
				}
				return file
			}, number[uint64]))
	}
	return metrics
}

// anyDriverMetrics returns two metrics that share the files between them,
// because a level that passed for a counter would be shown as a rate.
func anyDriverMetrics(prefix string, cluster uint32, serial inDomSerial, owner string) []metric {
	row := func(leaf string, item uint32, k kind, levels bool, help string) metric {
		each := func(f *fetch, visit func(*driverFile)) {
			files, selection := f.driverFiles(serial), f.selection(serial)
			for i := range files {
				if file := &files[i]; file.Level == levels && selection.Has(file.instance) {
					visit(file)
				}
			}
		}
		return metric{
			name: prefix + leaf, id: metricID{cluster, item}, kind: k, inDom: serial, help: help,
			arm: func(f *fetch) { each(f, func(file *driverFile) { file.Want() }) },
			emit: func(f *fetch) {
				each(f, func(file *driverFile) { f.add(file.instance, fromFile(file.Value, number[uint64])) })
			},
		}
	}
	return []metric{
		row("counter", 0, counter(speed.Uint64Type, nil), false, "Every counter that the driver keeps for a "+owner+
			"\nEach is a file of hw_counters, in the driver's unit. It carries on when the file wraps or the driver is reloaded."),
		row("level", 1, instant(speed.Uint64Type, nil), true, "Every level that the driver keeps for a "+owner+
			"\nThese are the files of hw_counters named active_*, watermark_*, current_rate or *CtxtsOpen, which can fall as well as rise."),
	}
}

// knownDriverCounter is a file of hw_counters whose meaning we know.
type knownDriverCounter struct {
	item uint32
	// files is the metric's name, then what other drivers call the same thing.
	files string
	kind  kind
	help  string
}

func knownDriverCounters() []knownDriverCounter {
	count, bytes, level := countKind, counter(speed.Uint64Type, speed.ByteUnit), instant(speed.Uint64Type, speed.OneUnit)
	return []knownDriverCounter{
		// The transport, mostly in mlx5's names.
		{10, "out_of_buffer rx_out_of_buffer resp_rx_outof_buf", count, "Packets dropped because the application had posted no receive buffer"},
		{11, "out_of_sequence out_of_seq_request oos_drop_count resp_rx_outouf_seq responder_oos", count, "Requests that arrived out of order\nA rise means that packets are being lost or reordered on the way here."},
		{12, "duplicate_request dup_req resp_rx_dup_request responder_dup_request", count, "Requests received that had already been carried out"},
		{13, "packet_seq_err seq_err_naks_rcvd rcvd_seq_err req_rx_pkt_seq_err requester_oos_nak", count, "Times that a peer reported a gap in the packets sent to it"},
		{14, "implied_nak_seq_err missing_resp req_rx_impl_nak_seq_err requester_implicit_nak", count, "Times that a later reply showed a read or atomic response to be missing"},
		{15, "local_ack_timeout_err to_retransmits requester_timeout RTO", count, "Times that an acknowledgement did not come in time, causing a retry"},
		{16, "rnr_nak_retry_err rnr_naks_rcvd rcvd_rnr_err req_rx_rnr_retry_err requester_rnr_nak", count, "Times that a peer answered that it had no receive buffer ready"},
		{17, "req_transport_retries_exceeded retry_exceeded_err max_retry_exceeded req_tx_retry_excd_err requester_retries_exceeded", count, "Requests that failed after using up their retries"},
		{18, "req_rnr_retries_exceeded retry_rnr_exceeded_err requester_rnr_nak_retries_exceeded", count, "Requests that failed because the peer never had a receive buffer ready"},
		{19, "req_cqe_error req_rx_cqe_err", count, "Requests of this port that completed with an error"},
		{20, "req_cqe_flush_error req_rx_cqe_flush", count, "Requests of this port that were flushed from a queue pair in error"},
		{21, "req_remote_access_errors remote_access_err req_rx_rmt_acc_err", count, "Requests that a peer refused for lack of access to its memory"},
		{22, "req_remote_invalid_request remote_invalid_req_err req_rx_rmt_req_err", count, "Requests that a peer refused as invalid"},
		{23, "resp_cqe_error resp_rx_cqe_err", count, "Receives that completed with an error"},
		{24, "resp_cqe_flush_error resp_rx_cqe_flush", count, "Receives that were flushed from a queue pair in error"},
		{25, "resp_local_length_error res_length_mismatch resp_rx_loc_len_err responder_local_len_error", count, "Messages received that were too long for their buffer"},
		{26, "resp_remote_access_errors resp_tx_rmt_acc_err responder_rem_access_error", count, "Peers' requests refused for lack of access to this host's memory"},
		{27, "rx_read_requests rx_read_req", count, "RDMA read requests received"},
		{28, "rx_write_requests rx_write_req", count, "RDMA write requests received"},
		{29, "rx_atomic_requests rx_atomic_req", count, "Atomic requests received"},
		{30, "rx_dct_connect", count, "Connection requests received by dynamically connected targets"},
		{31, "rx_icrc_encapsulated", count, "RoCE packets received with a bad end-to-end checksum"},

		// RoCE's congestion control.
		{40, "np_ecn_marked_roce_packets RxECNMrkd rx_ecn_marked_pkts rx_rdma_ecn_pkts", count, "RoCE packets received that a switch had marked as meeting congestion"},
		{41, "np_cnp_sent np_cnp_pkts cnpSent tx_cnp_pkts tx_rdma_cnp_pkts tx_cnp_pkt", count, "Congestion notifications sent, asking a peer to slow down"},
		{42, "rp_cnp_handled cnpHandled rx_cnp_pkts rx_rdma_cnp_pkts rx_cnp_pkt received_cnps", count, "Congestion notifications received and acted on"},
		{43, "rp_cnp_ignored cnpIgnored", count, "Congestion notifications received and ignored\nA rise suggests that congestion control is off on this port."},
		{44, "roce_adp_retrans", count, "Packets sent again by adaptive retransmission"},
		{45, "roce_adp_retrans_to", count, "Times that adaptive retransmission ran into its timeout"},
		{46, "roce_slow_restart", count, "Times that sending restarted slowly"},
		{47, "roce_slow_restart_cnps", count, "Congestion notifications that slow restart generated"},
		{48, "roce_slow_restart_trans", count, "Times that the port entered slow restart"},

		// EFA.
		{60, "send_bytes", bytes, "Bytes sent by send operations"},
		{61, "recv_bytes", bytes, "Bytes received into posted buffers"},
		{62, "rdma_read_bytes", bytes, "Bytes fetched from peers by RDMA reads"},
		{63, "rdma_read_resp_bytes", bytes, "Bytes sent in answer to peers' RDMA reads"},
		{64, "rdma_write_bytes", bytes, "Bytes sent by RDMA writes"},
		{65, "rdma_write_recv_bytes", bytes, "Bytes received by peers' RDMA writes"},
		{66, "rx_drops", count, "Packets received and dropped"},
		{67, "retrans_pkts tx_rdma_retx_pkts", count, "Packets sent again"},
		{68, "retrans_bytes tx_rdma_retx_bytes", bytes, "Bytes sent again"},

		// bnxt_re.
		{80, "active_qps", level, "Queue pairs in use"},
		{81, "active_cqs", level, "Completion queues in use"},
		{82, "active_mrs", level, "Memory regions in use"},
	}
}
