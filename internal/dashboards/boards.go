package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

const (
	port = "infiniband_fabric_port_"

	byteRate         = units.BytesPerSecondSI
	share            = units.PercentUnit
	needsDiagnostics = "It needs the setting diagnostics."
	stallMeaning     = "The share of the time for which a port had data to send and could not."
)

// rate takes the end of the name of a port's counter, and a selector.
func rate(counter, selector string) string {
	return "rate(" + port + counter + "_total" + selector + "[$__rate_interval])"
}

func aMinute(counter, selector string) string { return "60 * " + rate(counter, selector) }

// withLink gives ports' series the label link, and keeps those whose info fits the selector.
func withLink(expression, selector string) string {
	return "(" + expression + ") * on (instance, guid, port) group_left (link) " + port + "info" + selector
}

// worst ranks links by the worse of their ends.
func worst(expression string) string {
	return "topk(10, max by (link) (" + withLink(expression+" > 0", "") + "))"
}

// capacity is 0 for a port that has none, which keeps its row in a list of [ports].
func capacity(selector string) string {
	return port + "capacity_bytes_per_second" + selector + " or on (instance, guid, port) 0 * " + port + "info" + selector
}

func fabricBoard() board {
	const chosen = `{instance=~"$instance"}`
	total := func(name string) string { return "sum(infiniband_fabric_" + name + chosen + ")" }
	return board{
		subject: "fabric", description: "What is wrong with the fabric, and where it is busy.",
		variable: choice("Collector", "infiniband_fabric_sweeps_total", "instance").Multi(true).IncludeAll(true),
		panels: []panel{
			figure("Verdict", units.NoUnit, "max(infiniband_finding_verdict"+chosen+")").Mappings(mappings(verdicts)).ColorMode(common.BigValueColorModeBackground),
			figure("Links up", units.NoUnit, total("links")),
			troubles("Links down", total("links_down")),
			troubles("Links degraded", total("links_degraded")),
			troubles("Silent nodes", total("silent")),
			figure("Age of the sweep", units.Seconds, "max(infiniband_fabric_sweep_age_seconds"+chosen+")"),
			findings("Open findings", "infiniband_finding_severity"+chosen),
			plot("Findings by kind", units.NoUnit, line{"{{kind}}", "sum by (kind) (infiniband_finding_open" + chosen + ") > 0"}).Decimals(0),
			plot("Sent by each tier", byteRate, line{"{{tier}}", "sum by (tier) (" + rate("out_bytes", chosen) + ")"}),
			measured("Busiest links", "used", share, worst(rate("out_bytes", chosen)+" / "+port+"capacity_bytes_per_second"), "link"),
			measured("Most stalled links", "stalled", share, worst(port+"out_stall_ratio"+chosen), "link").Description(stallMeaning),
			measured("Symbol errors", "a minute", units.Short, worst(aMinute("errors_symbol", chosen)), "link"),
			measured("Discarded packets", "a minute", units.Short, worst(aMinute("out_errors_drop", chosen)), "link"),
			measured("Busiest hosts", "sent", byteRate, "topk(10, sum by (host) ("+rate("out_bytes", `{instance=~"$instance", tier="host"}`)+"))", "host"),
			measured("Busiest jobs", "sent", byteRate, "topk(10, sum by (job_id, job_name, user) (infiniband_job_out_bytes_per_second"+chosen+"))", "job_id", "job_name", "user").
				Description("It needs the setting jobs."),
		},
	}
}

func linkBoard() board {
	const chosen, end = `{link="$link"}`, "{{node_name}} port {{port}}"
	ends := func(expression string) string {
		return withLink(expression, chosen) + " * on (instance, guid) group_left (node_name) infiniband_fabric_node_info"
	}
	return board{
		subject: "link", description: "Both ends of one cable.",
		variable: choice("Link", port+"info", "link"),
		panels: []panel{
			findings("Open findings", "infiniband_finding_severity"+chosen).Height(5),
			ports("Ends", ends(capacity("")), "node_name", "port", "guid", "host").Height(5),
			list("Cable", "", ends(port+"cable_info"), "node_name", "type", "vendor", "part", "serial").Height(5).Description(needsDiagnostics),
			plot("Sent", byteRate, line{end, ends(rate("out_bytes", ""))}),
			plot("Stalled", share, line{end, ends(port + "out_stall_ratio")}).Description(stallMeaning),
			plot("Errors a minute", units.Short,
				line{"symbol errors at " + end, ends(aMinute("errors_symbol", ""))},
				line{"damaged packets at " + end, ends(aMinute("in_errors_local", ""))}),
			plot("Discarded packets a minute", units.Short, line{end, ends(aMinute("out_errors_drop", ""))}),
			plot("Past findings", units.NoUnit, line{"{{kind}}", "max by (kind) (infiniband_finding_severity" + chosen + ")"}).Mappings(mappings(severities)).Decimals(0),
			plot("Bit error ratio", units.ScientificNotation,
				line{"before correction at " + end, ends(port + "ber_raw_ratio")},
				line{"after correction at " + end, ends(port + "ber_effective_ratio")}).
				Description("It covers the time since the device last cleared its counts. " + needsDiagnostics),
			plot("Module temperature", units.Celsius, line{end, ends(port + "module_temperature_celsius")}).Description(needsDiagnostics),
			plot("Light received", units.Watt, line{end + " lane {{lane}}", ends(port + "module_rx_power_watts")}).Description(needsDiagnostics),
		},
	}
}

func hostBoard() board {
	const chosen, adapter = `{host="$host"}`, "{{adapter}} port {{port}}"
	cables := func(expression, selector string) string {
		return withLink(expression, selector) + " and on (link) " + port + "info" + chosen
	}
	bothEnds := func(counter string) string { return "sum by (link) (" + cables(aMinute(counter, ""), "") + ")" }
	return board{
		subject: "host", description: "All of a host's adapters, and their cables.",
		variable: choice("Host", `infiniband_fabric_node_info{tier="host"}`, "host"),
		panels: []panel{
			findings("Open findings", "infiniband_finding_severity and on (instance, fabric, id) infiniband_finding_host_info"+chosen).Height(5),
			ports("Ports", withLink(capacity(chosen), ""), "adapter", "port", "link").Span(whole),
			plot("Sent", byteRate, line{adapter, rate("out_bytes", chosen)}),
			plot("Received", byteRate, line{adapter, rate("in_bytes", chosen)}),
			plot("The host waits for the fabric", share, line{adapter, port + "out_stall_ratio" + chosen}).Description(stallMeaning),
			plot("The fabric waits for the host", share, line{"{{link}}", cables(port+"out_stall_ratio", `{tier!="host"}`)}).Description(stallMeaning),
			plot("Symbol errors a minute, at both ends", units.Short, line{"{{link}}", bothEnds("errors_symbol")}),
			plot("Discarded packets a minute, at both ends", units.Short, line{"{{link}}", bothEnds("out_errors_drop")}),
			list("Jobs", "", "infiniband_job_info and on (job_id) infiniband_job_host_info"+chosen, "job_id", "job_name", "user").Description("It needs the setting jobs."),
			list("Firmware", "", "infiniband_fabric_device_info"+chosen, "adapter", "firmware", "psid").Description(needsDiagnostics),
		},
	}
}

func jobBoard() board {
	const chosen, hosts = `{job_id="$job_id"}`, `{tier="host"}`
	job := func(how, name string) string { return how + "(infiniband_job_" + name + chosen + ")" }
	ofJob := func(expression string) string { return expression + " and on (host) infiniband_job_host_info" + chosen }
	return board{
		subject: "job", description: "A Slurm job's traffic, and what holds it up. It needs the setting jobs.",
		variable: choice("Job", "infiniband_job_host_info", "job_id"),
		panels: []panel{
			list("Job", "", "infiniband_job_info"+chosen, "job_name", "user", "partition", "nodelist").Height(4),
			figure("Nodes", units.NoUnit, job("max", "nodes")),
			figure("Ports", units.NoUnit, job("sum", "ports")),
			troubles("Findings", job("sum", "findings")).Description("Those on the job's nodes and on the links among them. pmdaib health --job lists them."),
			findings("Open findings at its hosts", "infiniband_finding_severity and on (instance, fabric, id) ("+ofJob("infiniband_finding_host_info")+")").Height(6),
			plot("Traffic", byteRate, line{"sent", job("sum", "out_bytes_per_second")}, line{"received", job("sum", "in_bytes_per_second")}),
			plot("Stalled", share, line{"mean", job("avg", "stall_mean_ratio")}, line{"worst port", job("max", "stall_max_ratio")}).Description(stallMeaning),
			measured("Hosts by traffic", "sent", byteRate, ofJob("sum by (host) ("+rate("out_bytes", hosts)+")"), "host"),
			measured("Hosts by stall", "stalled", share, ofJob(port+"out_stall_ratio"+hosts), "host").Description(stallMeaning),
		},
	}
}
