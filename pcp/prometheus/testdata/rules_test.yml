# For promtool test rules. Each case has series that alert, and one that must not.
rule_files:
  - ../infiniband-rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'infiniband_port_failed{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_fabric_port_failed{hostname="h",instname="0x1:1 leaf"}', values: 1x20}
      - {series: 'infiniband_fabric_port_failed{hostname="h",instname="0x1:2 leaf"}', values: 0x20}
    alert_rule_test:
      - alertname: InfiniBandLinkDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link down at mlx5_0:1 on h"}
          - exp_labels: {severity: critical, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Link down at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_flaps{hostname="h",instname="mlx5_0:1"}', values: 0x10 3x10}
      - {series: 'infiniband_fabric_port_flaps{hostname="h",instname="0x1:1 leaf"}', values: 0x10 3x10}
      - {series: 'infiniband_fabric_port_flaps{hostname="h",instname="0x1:2 leaf"}', values: 5x10 7x10}
    alert_rule_test:
      - alertname: InfiniBandLinkFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link flapping at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Link flapping at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_degraded{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_fabric_port_degraded{hostname="h",instname="0x1:1 leaf"}', values: 1x20}
      - {series: 'infiniband_fabric_port_degraded{hostname="h",instname="0x1:2 leaf"}', values: 0x20}
    alert_rule_test:
      - alertname: InfiniBandLinkDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Link degraded at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Link degraded at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_total_errors_symbol{hostname="h",instname="mlx5_0:1"}', values: 0+11x20}
      - {series: 'infiniband_fabric_port_total_errors_symbol{hostname="h",instname="0x1:1 leaf"}', values: 0+11x20}
      - {series: 'infiniband_fabric_port_total_errors_symbol{hostname="h",instname="0x1:2 leaf"}', values: 900+9x20}
    alert_rule_test:
      - alertname: InfiniBandSymbolErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Symbol errors rising at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Symbol errors rising at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_in_errors_local{hostname="h",instname="mlx5_0:1"}', values: 0+2x20}
      - {series: 'infiniband_fabric_port_in_errors_local{hostname="h",instname="0x1:1 leaf"}', values: 0+2x20}
      - {series: 'infiniband_fabric_port_in_errors_local{hostname="h",instname="0x1:2 leaf"}', values: 900x20}
    alert_rule_test:
      - alertname: InfiniBandReceiveErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Damaged packets arriving at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Damaged packets arriving at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_fec_uncorrectable{hostname="h",instname="mlx5_0:1"}', values: 0x13 1x7}
      - {series: 'infiniband_fabric_port_fec_uncorrectable{hostname="h",instname="0x1:1 leaf"}', values: 0x13 1x7}
      - {series: 'infiniband_fabric_port_fec_uncorrectable{hostname="h",instname="0x1:2 leaf"}', values: 900x20}
    alert_rule_test:
      - alertname: InfiniBandUncorrectableFEC
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Uncorrectable FEC blocks at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Uncorrectable FEC blocks at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_out_wait{hostname="h",instname="mlx5_0:1"}', values: 0+7000000000x20}
      - {series: 'infiniband_fabric_port_out_wait{hostname="h",instname="0x1:1 leaf"}', values: 0+7000000000x20}
      - {series: 'infiniband_fabric_port_out_wait{hostname="h",instname="0x1:2 leaf"}', values: 0+5000000000x20}
    alert_rule_test:
      - alertname: InfiniBandCongestion
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Congestion at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Congestion at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_out_errors_drop{hostname="h",instname="mlx5_0:1"}', values: 0+11x20}
      - {series: 'infiniband_fabric_port_out_errors_drop{hostname="h",instname="0x1:1 leaf"}', values: 0+11x20}
      - {series: 'infiniband_fabric_port_out_errors_drop{hostname="h",instname="0x1:2 leaf"}', values: 900+9x20}
    alert_rule_test:
      - alertname: InfiniBandDiscards
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Packets discarded at mlx5_0:1 on h"}
          - exp_labels: {severity: warning, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "Packets discarded at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_port_saturated{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_fabric_port_saturated{hostname="h",instname="0x1:1 leaf"}', values: 1x20}
      - {series: 'infiniband_fabric_port_saturated{hostname="h",instname="0x1:2 leaf"}', values: 0x20}
    alert_rule_test:
      - alertname: InfiniBandCounterSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "A counter is full at mlx5_0:1 on h"}
          - exp_labels: {severity: info, hostname: "h", instname: "0x1:1 leaf"}
            exp_annotations: {summary: "A counter is full at 0x1:1 leaf on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_fabric_silent{hostname="h",instname="mlx5_0:1"}', values: 1x20}
      - {series: 'infiniband_fabric_silent{hostname="h",instname="mlx5_1:1"}', values: 0x13 1x7}
    alert_rule_test:
      - alertname: InfiniBandNodeSilent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "Nodes do not answer behind mlx5_0:1 on h"}

  - interval: 1m
    input_series:
      - {series: 'infiniband_fabric_diff_count{hostname="h",instname="mlx5_0:1/cable_moved",kind="cable_moved"}', values: 1x20}
      - {series: 'infiniband_fabric_diff_count{hostname="h",instname="mlx5_0:1/lid_changed",kind="lid_changed"}', values: 9x20}
    alert_rule_test:
      - alertname: InfiniBandTopologyChange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: "h", instname: "mlx5_0:1/cable_moved", kind: "cable_moved"}
            exp_annotations: {summary: "The fabric differs from its baseline: mlx5_0:1/cable_moved on h"}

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
      - {series: 'infiniband_fabric_reachable{hostname="h",instname="mlx5_0:1"}', values: 0x20}
      - {series: 'infiniband_fabric_reachable{hostname="h",instname="mlx5_1:1"}', values: 1x20}
    alert_rule_test:
      - alertname: InfiniBandFabricUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: "h", instname: "mlx5_0:1"}
            exp_annotations: {summary: "The fabric cannot be reached from mlx5_0:1 on h"}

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
