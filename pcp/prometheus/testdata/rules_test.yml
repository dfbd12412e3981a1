# For promtool test rules. Each case has series that alert, and one that must not.
rule_files:
  - ../infiniband-rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'infiniband_port_failed{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_port_failed{hostname="h",instname="mlx5_1:1"}', values: 0x20}
    alert_rule_test:
      - alertname: InfiniBandLinkDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link down at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_flaps{hostname="h",instname="mlx5_0:1"}', values: 0x12 1x7}
      - {series: 'infiniband_port_failed{hostname="h",instname="mlx5_0:1"}', values: 0x20}
      - {series: 'infiniband_port_flaps{hostname="h",instname="mlx5_1:1"}', values: 0x12 1x7}
      - {series: 'infiniband_port_failed{hostname="h",instname="mlx5_1:1"}', values: 0x12 1x7}
      # This outage is over too, but was long enough for InfiniBandLinkDown.
      - {series: 'infiniband_port_flaps{hostname="h",instname="mlx5_2:1"}', values: 0x11 1x8}
      - {series: 'infiniband_port_failed{hostname="h",instname="mlx5_2:1"}', values: 0x11 1x2 0x5}
    alert_rule_test:
      - alertname: InfiniBandLinkBounced
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link was down at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_flaps{hostname="h",instname="mlx5_0:1"}', values: 0x10 3x10}
      - {series: 'infiniband_port_flaps{hostname="h",instname="mlx5_1:1"}', values: 5x10 7x10}
    alert_rule_test:
      - alertname: InfiniBandLinkFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link flapping at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_degraded{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_port_degraded{hostname="h",instname="mlx5_1:1"}', values: 0x20}
    alert_rule_test:
      - alertname: InfiniBandLinkDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link degraded at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_total_errors_symbol{hostname="h",instname="mlx5_0:1"}', values: 0+11x20}
      - {series: 'infiniband_port_total_errors_symbol{hostname="h",instname="mlx5_1:1"}', values: 900+9x20}
    alert_rule_test:
      - alertname: InfiniBandSymbolErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Symbol errors rising at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_in_errors_local{hostname="h",instname="mlx5_0:1"}', values: 0+2x20}
      - {series: 'infiniband_port_in_errors_local{hostname="h",instname="mlx5_1:1"}', values: 900x20}
    alert_rule_test:
      - alertname: InfiniBandReceiveErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Damaged packets arriving at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_total_errors_recover{hostname="h",instname="mlx5_0:1"}', values: 0x9 3x10}
      - {series: 'infiniband_port_errors_recover_total{hostname="h",instname="mlx5_1:1"}', values: 0x9 3x10}
      - {series: 'infiniband_port_total_errors_recover{hostname="h",instname="mlx5_2:1"}', values: 90x9 92x10}
      - {series: 'infiniband_port_errors_recover_total{hostname="h",instname="mlx5_3:1"}', values: 90x9 92x10}
    alert_rule_test:
      - alertname: InfiniBandLinkRecoveries
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link recovering from errors at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_1:1"}
            exp_annotations: {summary: "Link recovering from errors at mlx5_1:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_total_errors_integrity{hostname="h",instname="mlx5_0:1"}', values: 0x13 1x7}
      - {series: 'infiniband_port_errors_integrity_total{hostname="h",instname="mlx5_1:1"}', values: 0x13 1x7}
      - {series: 'infiniband_port_total_errors_overrun{hostname="h",instname="mlx5_2:1"}', values: 0x13 1x7}
      - {series: 'infiniband_port_errors_overrun_total{hostname="h",instname="mlx5_3:1"}', values: 0x13 1x7}
      - {series: 'infiniband_port_total_errors_integrity{hostname="h",instname="mlx5_4:1"}', values: 9x20}
    alert_rule_test:
      - alertname: InfiniBandIntegrityErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link integrity errors or buffer overruns at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_1:1"}
            exp_annotations: {summary: "Link integrity errors or buffer overruns at mlx5_1:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_2:1"}
            exp_annotations: {summary: "Link integrity errors or buffer overruns at mlx5_2:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_3:1"}
            exp_annotations: {summary: "Link integrity errors or buffer overruns at mlx5_3:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_fec_uncorrectable{hostname="h",instname="mlx5_0:1"}', values: 0x13 1x7}
      - {series: 'infiniband_port_fec_uncorrectable{hostname="h",instname="mlx5_1:1"}', values: 900x20}
    alert_rule_test:
      - alertname: InfiniBandUncorrectableFEC
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Uncorrectable FEC blocks at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_out_wait{hostname="h",instname="mlx5_0:1"}', values: 0+7000000000x20}
      - {series: 'infiniband_port_out_tick{hostname="h",instname="mlx5_0:1"}', values: 0.0000000018x20}
      - {series: 'infiniband_port_out_wait{hostname="h",instname="mlx5_1:1"}', values: 0+7000000000x20}
      - {series: 'infiniband_port_out_tick{hostname="h",instname="mlx5_1:1"}', values: 0.0000000016x20}
      - {series: 'infiniband_port_out_wait_overrun{hostname="h",instname="mlx5_2:1"}', values: 0+13x20}
      - {series: 'infiniband_port_out_wait_overrun{hostname="h",instname="mlx5_3:1"}', values: 0+11x20}
      - {series: 'infiniband_port_out_wait{hostname="h",instname="mlx5_4:1"}', values: 0+310000000000x20}
      - {series: 'infiniband_port_capacity{hostname="h",instname="mlx5_4:1"}', values: 25000000000x20}
      - {series: 'infiniband_port_out_wait{hostname="h",instname="mlx5_5:1"}', values: 0+290000000000x20}
      - {series: 'infiniband_port_capacity{hostname="h",instname="mlx5_5:1"}', values: 25000000000x20}
      - {series: 'infiniband_port_out_wait_total{hostname="h",instname="mlx5_6:1"}', values: 0+310000000000x20}
      - {series: 'infiniband_port_capacity_bytes_per_second{hostname="h",instname="mlx5_6:1"}', values: 25000000000x20}
    alert_rule_test:
      - alertname: InfiniBandCongestion
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Congestion at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_2:1"}
            exp_annotations: {summary: "Congestion at mlx5_2:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_4:1"}
            exp_annotations: {summary: "Congestion at mlx5_4:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_6:1"}
            exp_annotations: {summary: "Congestion at mlx5_6:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_out_errors_drop{hostname="h",instname="mlx5_0:1"}', values: 0+11x20}
      - {series: 'infiniband_port_out_errors_drop{hostname="h",instname="mlx5_1:1"}', values: 900+9x20}
    alert_rule_test:
      - alertname: InfiniBandDiscards
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Packets discarded at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_saturated{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_port_saturated{hostname="h",instname="mlx5_1:1"}', values: 0x20}
    alert_rule_test:
      - alertname: InfiniBandCounterSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "A counter is full at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_fabric_diff_count{hostname="h",instname="mlx5_0:1/cable_added",kind="cable_added"}', values: 1x20}
      - {series: 'infiniband_fabric_diff_count{hostname="h",instname="mlx5_0:1/node_removed",kind="node_removed"}', values: 9x20}
    alert_rule_test:
      - alertname: InfiniBandTopologyChange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1/cable_added", kind: "cable_added"}
            exp_annotations: {summary: "The fabric differs from its baseline: mlx5_0:1/cable_added on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_fabric_sweep_age{hostname="h",instname="mlx5_0:1"}', values: 0+60x20}
      - {series: 'infiniband_fabric_sweep_interval{hostname="h",instname="mlx5_0:1"}', values: 10x20}
      - {series: 'infiniband_fabric_sweep_age{hostname="h",instname="mlx5_1:1"}', values: 290x20}
      - {series: 'infiniband_fabric_sweep_interval{hostname="h",instname="mlx5_1:1"}', values: 300x20}
    alert_rule_test:
      - alertname: InfiniBandStaleSweep
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Sweeps have stopped at mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_agent_mads_sent{hostname="gone"}', values: 1 2 3 stale}
      - {series: 'infiniband_agent_mads_sent{hostname="h"}', values: 1+1x20}
    alert_rule_test:
      - alertname: InfiniBandAgentGone
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "gone"}
            exp_annotations: {summary: "The InfiniBand agent on gone no longer reports"}

  # Two collectors report one cable, and another that is muted on only one of them.
  - interval: 1m
    input_series:
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="link_down/0x1:1",kind="link_down",link="leaf port 1 - node port 1"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="a",fabric="mlx5_0:1",id="link_down/0x1:1",kind="link_down",link="leaf port 1 - node port 1"}', values: 0x5}
      - {series: 'infiniband_finding_severity{hostname="b",fabric="mlx5_0:1",id="link_down/0x1:1",kind="link_down",link="leaf port 1 - node port 1"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="b",fabric="mlx5_0:1",id="link_down/0x1:1",kind="link_down",link="leaf port 1 - node port 1"}', values: 0x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="link_down/0x1:2",kind="link_down",link="planned"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="a",fabric="mlx5_0:1",id="link_down/0x1:2",kind="link_down",link="planned"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="b",fabric="mlx5_0:1",id="link_down/0x1:2",kind="link_down",link="planned"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="b",fabric="mlx5_0:1",id="link_down/0x1:2",kind="link_down",link="planned"}', values: 0x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="switch_down/0x2:0",kind="switch_down",link="spine"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="a",fabric="mlx5_0:1",id="switch_down/0x2:0",kind="switch_down",link="spine"}', values: 0x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="link_down/unlisted",kind="link_down"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="a",fabric="mlx5_0:1",id="link_down/unlisted",kind="link_down"}', values: 0x5}
    alert_rule_test:
      - alertname: InfiniBandLinkDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, id: "link_down/0x1:1", kind: link_down, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Down: leaf port 1 - node port 1"}
          - exp_labels: {severity: critical, id: "switch_down/0x2:0", kind: switch_down, link: "spine"}
            exp_annotations: {summary: "Down: spine"}
          - exp_labels: {severity: critical, id: "link_down/unlisted", kind: link_down}
            exp_annotations: {summary: "Down: link_down/unlisted"}

  # Of two brief findings, only the one that was never seen open raises this alert.
  - interval: 1m
    input_series:
      - {series: 'infiniband_finding_brief_severity{hostname="a",id="link_down/0x1:1",kind="link_down",link="leaf port 1 - node port 1"}', values: _ _ 2x3 stale}
      - {series: 'infiniband_finding_severity{hostname="a",id="link_down/0x1:2",kind="link_down",link="seen"}', values: _ 2 stale}
      - {series: 'infiniband_finding_brief_severity{hostname="a",id="link_down/0x1:2",kind="link_down",link="seen"}', values: _ _ 2x3 stale}
      - {series: 'infiniband_finding_brief_severity{hostname="a",id="blind/unreachable",kind="blind"}', values: _ _ 2x3 stale}
    alert_rule_test:
      - alertname: InfiniBandBriefFault
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, id: "link_down/0x1:1", kind: link_down, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Came and went: link_down at leaf port 1 - node port 1"}
          - exp_labels: {severity: critical, id: "blind/unreachable", kind: blind}
            exp_annotations: {summary: "Came and went: blind/unreachable"}

  # A list is news again if a port has joined it since it was last seen open.
  - interval: 1m
    input_series:
      - {series: 'infiniband_finding_severity{hostname="a",id="link_down/several",kind="link_down",link="earlier"}', values: 1 1 stale}
      - {series: 'infiniband_finding_brief_severity{hostname="a",id="link_down/several",kind="link_down",link="later"}', values: _ _ 1x3 stale}
      - {series: 'infiniband_finding_severity{hostname="a",id="node_silent/several",kind="node_silent",link="seen"}', values: 1 1 stale}
      - {series: 'infiniband_finding_brief_severity{hostname="a",id="node_silent/several",kind="node_silent",link="seen"}', values: _ _ 1x3 stale}
    alert_rule_test:
      - alertname: InfiniBandBriefFault
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, id: "link_down/several", kind: link_down, link: "later"}
            exp_annotations: {summary: "Came and went: link_down at later"}

  # Each kind raises its own alert and no other.
  - interval: 1m
    input_series:
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="link_flapping/0x1:1",kind="link_flapping",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="link_degraded/0x1:1",kind="link_degraded",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="link_errors/0x1:1",kind="link_errors",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="discards/0x1:1",kind="discards",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="node_silent/0x1:1",kind="node_silent",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="miscabled/0x1:1",kind="miscabled",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="congestion/0x1:1",kind="congestion",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="ber/0x1:1",kind="ber",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="optics/0x1:1",kind="optics",link="leaf port 1 - node port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="switch_health/0x1:1",kind="switch_health",link="leaf port 1 - node port 1"}', values: 1x5}
    alert_rule_test:
      - alertname: InfiniBandCongestion
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "congestion/0x1:1", kind: congestion, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Root of congestion: leaf port 1 - node port 1"}
      - alertname: InfiniBandBitErrors
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "ber/0x1:1", kind: ber, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Bit errors: leaf port 1 - node port 1"}
      - alertname: InfiniBandOptics
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "optics/0x1:1", kind: optics, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Optics: leaf port 1 - node port 1"}
      - alertname: InfiniBandSwitchHealth
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "switch_health/0x1:1", kind: switch_health, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Switch health: leaf port 1 - node port 1"}
      - alertname: InfiniBandLinkFlapping
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "link_flapping/0x1:1", kind: link_flapping, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Link flapping: leaf port 1 - node port 1"}
      - alertname: InfiniBandLinkDegraded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "link_degraded/0x1:1", kind: link_degraded, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Link degraded: leaf port 1 - node port 1"}
      - alertname: InfiniBandLinkErrors
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "link_errors/0x1:1", kind: link_errors, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Link errors: leaf port 1 - node port 1"}
      - alertname: InfiniBandDiscards
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "discards/0x1:1", kind: discards, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Packets discarded: leaf port 1 - node port 1"}
      - alertname: InfiniBandNodeSilent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "node_silent/0x1:1", kind: node_silent, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Node silent: leaf port 1 - node port 1"}
      - alertname: InfiniBandMiscabled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "miscabled/0x1:1", kind: miscabled, link: "leaf port 1 - node port 1"}
            exp_annotations: {summary: "Miscabled: leaf port 1 - node port 1"}

  # Each collector is blind by itself.
  - interval: 1m
    input_series:
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="blind/unreachable",kind="blind"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="a",fabric="mlx5_0:1",id="blind/unreachable",kind="blind"}', values: 0x5}
      - {series: 'infiniband_finding_severity{hostname="b",fabric="mlx5_0:1",id="blind/unreachable",kind="blind"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="b",fabric="mlx5_0:1",id="blind/unreachable",kind="blind"}', values: 0x5}
      - {series: 'infiniband_finding_severity{hostname="c",fabric="mlx5_0:1",id="blind/unreachable",kind="blind"}', values: 2x5}
      - {series: 'infiniband_finding_muted{hostname="c",fabric="mlx5_0:1",id="blind/unreachable",kind="blind"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="blind/saturated",kind="blind"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="blind/stale",kind="blind"}', values: 2x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="blind/0x1:1",kind="blind",link="leaf port 1"}', values: 1x5}
      - {series: 'infiniband_finding_severity{hostname="a",fabric="mlx5_0:1",id="subnet_manager/missing",kind="subnet_manager"}', values: 2x5}
    alert_rule_test:
      - alertname: InfiniBandFabricUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, id: "blind/unreachable", kind: blind, hostname: a, fabric: "mlx5_0:1"}
            exp_annotations: {summary: "The fabric cannot be reached from mlx5_0:1 on a"}
          - exp_labels: {severity: critical, id: "blind/unreachable", kind: blind, hostname: b, fabric: "mlx5_0:1"}
            exp_annotations: {summary: "The fabric cannot be reached from mlx5_0:1 on b"}
      - alertname: InfiniBandCounterSaturated
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "blind/saturated", kind: blind, hostname: a, fabric: "mlx5_0:1"}
            exp_annotations: {summary: "Error counters are full behind mlx5_0:1 on a"}
      - alertname: InfiniBandBlind
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, id: "blind/0x1:1", kind: blind, link: "leaf port 1", hostname: a, fabric: "mlx5_0:1"}
            exp_annotations: {summary: "blind/0x1:1 at leaf port 1, seen from mlx5_0:1 on a"}
      - alertname: InfiniBandSubnetManager
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, id: "subnet_manager/missing", kind: subnet_manager, hostname: a, fabric: "mlx5_0:1"}
            exp_annotations: {summary: "subnet_manager/missing, seen from mlx5_0:1 on a"}
