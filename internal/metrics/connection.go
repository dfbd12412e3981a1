package metrics

import (
	"strings"

	"pmdaib/internal/device/host"
)

// connectionMetrics are the stock agent's cm and diag counters, whose items
// follow from the order of these lists.
func connectionMetrics() []metric {
	type part struct{ name, help string }
	var metrics []metric
	add := func(leaf, help string, file func(*host.Port) *host.Value[uint64]) {
		metrics = append(metrics, fileMetric(leaf, metricID{connectionCluster, uint32(len(metrics) + 1)}, countKind, help, file, number[uint64]))
	}

	for _, group := range []part{
		{"rx_duplicates", "received again"}, {"rx_msgs", "received"}, {"tx_msgs", "sent"}, {"tx_retries", "sent again for want of an answer"},
	} {
		folder := "cm_" + group.name
		for _, message := range []part{
			{"apr", "Alternate path responses"}, {"drep", "Disconnection replies"}, {"dreq", "Disconnection requests"},
			{"lap", "Requests to load an alternate path"}, {"mra", "Message receipt acknowledgements"},
			{"rej", "Connection rejections"}, {"rep", "Connection replies"}, {"req", "Connection requests"},
			{"rtu", "Ready-to-use messages"}, {"sidr_rep", "Service ID resolution replies"}, {"sidr_req", "Service ID resolution requests"},
		} {
			add("cm."+group.name+"."+message.name, message.help+" "+group.help+"\nThe kernel's connection manager counts these for local ports.",
				func(p *host.Port) *host.Value[uint64] { return p.CM(folder, message.name) })
		}
	}

	meanings := map[string]string{
		"bre": "Bad responses", "dup": "Duplicate requests", "lle": "Local length errors", "lpe": "Local protection errors",
		"lqpoe": "Local queue pair operation errors", "mwbe": "Memory window bind errors", "oos": "Out-of-sequence events",
		"rae": "Remote access errors", "rire": "Remote invalid request errors", "rnr": "Receiver-not-ready events",
		"roe": "Remote operation errors", "rree": "Times that receiver-not-ready retries ran out", "to": "Timeouts",
		"tree": "Times that transport retries ran out", "wrfe": "Work requests flushed in error",
	}
	for _, queue := range []struct{ name, side, counters string }{
		{"rq", "responder", "dup lle lpe lqpoe oos rae rire rnr wrfe"},
		{"sq", "requester", "bre lle lpe lqpoe mwbe oos rae rire rnr roe rree to tree wrfe"},
	} {
		for name := range strings.FieldsSeq(queue.counters) {
			file := queue.name + "_num_" + name
			add("diag."+queue.name+"."+name, meanings[name]+", as the "+queue.side+"\nFrom hw_counters/"+file+", which the mlx4 driver has.",
				func(p *host.Port) *host.Value[uint64] { return p.HW.Find(file) })
		}
	}
	return metrics
}
