# Alert rules that match the pmie rules. They work with the agent's own /metrics
# and with pmproxy's. Where the two name a series differently, the agent's comes first.
# link and instname can hold a node description, which any host can set: treat them as text.
groups:
  # A collector's findings. Their thresholds are in the agent's config.
  - name: infiniband-findings
    rules:
      # A cable's id is the same on every collector, so two that report it make one
      # alert. The other kinds have ids such as blind/unreachable, which name no place.
      - record: infiniband:finding_severity:unmuted
        expr: >-
          max by (id, kind, link) (
            infiniband_finding_severity{kind!~"blind|subnet_manager"} unless on (id) infiniband_finding_muted == 1
          )
          or max by (id, kind, link, instance, hostname, fabric) (
            infiniband_finding_severity{kind=~"blind|subnet_manager"} unless infiniband_finding_muted == 1
          )

      - alert: InfiniBandLinkDown
        expr: infiniband:finding_severity:unmuted{kind=~"link_down|switch_down"}
        labels: &severity
          severity: "{{ if gt $value 1.0 }}critical{{ else }}warning{{ end }}"
        annotations:
          summary: "Down: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandLinkFlapping
        expr: infiniband:finding_severity:unmuted{kind="link_flapping"}
        labels: *severity
        annotations:
          summary: "Link flapping: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandLinkDegraded
        expr: infiniband:finding_severity:unmuted{kind="link_degraded"}
        labels: *severity
        annotations:
          summary: "Link degraded: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandLinkErrors
        expr: infiniband:finding_severity:unmuted{kind="link_errors"}
        labels: *severity
        annotations:
          summary: "Link errors: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandDiscards
        expr: infiniband:finding_severity:unmuted{kind="discards"}
        labels: *severity
        annotations:
          summary: "Packets discarded: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandCongestion
        expr: infiniband:finding_severity:unmuted{kind="congestion"}
        labels: *severity
        annotations:
          summary: "Root of congestion: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandBitErrors
        expr: infiniband:finding_severity:unmuted{kind="ber"}
        labels: *severity
        annotations:
          summary: "Bit errors: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandOptics
        expr: infiniband:finding_severity:unmuted{kind="optics"}
        labels: *severity
        annotations:
          summary: "Optics: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandSwitchHealth
        expr: infiniband:finding_severity:unmuted{kind="switch_health"}
        labels: *severity
        annotations:
          summary: "Switch health: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandNodeSilent
        expr: infiniband:finding_severity:unmuted{kind="node_silent"}
        labels: *severity
        annotations:
          summary: "Node silent: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandMiscabled
        expr: infiniband:finding_severity:unmuted{kind="miscabled"}
        labels: *severity
        annotations:
          summary: "Miscabled: {{ or $labels.link $labels.id }}"

      - alert: InfiniBandSubnetManager
        expr: infiniband:finding_severity:unmuted{kind="subnet_manager"}
        labels: *severity
        annotations:
          summary: "{{ $labels.id }}{{ with $labels.link }} at {{ . }}{{ end }}, seen from {{ $labels.fabric }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandFabricUnreachable
        expr: infiniband:finding_severity:unmuted{id="blind/unreachable"}
        labels: *severity
        annotations:
          summary: "The fabric cannot be reached from {{ $labels.fabric }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandCounterSaturated
        expr: infiniband:finding_severity:unmuted{id="blind/saturated"}
        labels: *severity
        annotations:
          summary: "Error counters are full behind {{ $labels.fabric }} on {{ or $labels.hostname $labels.instance }}"

      # InfiniBandStaleSweep stands for blind/stale, and fires even if the findings have stalled too.
      - alert: InfiniBandBlind
        expr: infiniband:finding_severity:unmuted{kind="blind", id!~"blind/(unreachable|saturated|stale)"}
        labels: *severity
        annotations:
          summary: "{{ $labels.id }}{{ with $labels.link }} at {{ . }}{{ end }}, seen from {{ $labels.fabric }} on {{ or $labels.hostname $labels.instance }}"

      # The agent lists a finding here for the rest of its first 5 minutes. The
      # record above shows whether it was open at any evaluation, and so has had its alert.
      # A list has a new link label, and needs a new alert, whenever a port joins it.
      - alert: InfiniBandBriefFault
        expr: >-
          max by (id, kind, link) (infiniband_finding_brief_severity)
          unless on (id) max_over_time(infiniband:finding_severity:unmuted{id!~".*/several.*"}[7m])
          unless on (id, link) max_over_time(infiniband:finding_severity:unmuted[7m])
        labels: *severity
        annotations:
          summary: "Came and went: {{ with $labels.link }}{{ $labels.kind }} at {{ . }}{{ else }}{{ $labels.id }}{{ end }}"

  # These are for local and configured ports, and for what makes no finding.
  - name: infiniband
    rules:
      - alert: InfiniBandLinkDown
        expr: infiniband_port_failed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Link down at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      # The counter shows a loss that was too short for the alert above, or fell between two scrapes.
      - alert: InfiniBandLinkBounced
        expr: >-
          (increase(infiniband_port_flaps_total[5m]) > 0 or increase(infiniband_port_flaps[5m]) > 0)
          and infiniband_port_failed == 0
          unless ignoring (alertname, alertstate, severity) max_over_time(ALERTS{alertname="InfiniBandLinkDown", alertstate="firing"}[6m])
        labels: {severity: warning}
        annotations:
          summary: "Link was down at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandLinkFlapping
        expr: >-
          increase(infiniband_port_flaps_total[10m]) > 2.5
          or increase(infiniband_port_flaps[10m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Link flapping at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandLinkDegraded
        expr: infiniband_port_degraded == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Link degraded at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandSymbolErrors
        expr: >-
          rate(infiniband_port_errors_symbol_total[5m]) * 60 > 10
          or rate(infiniband_port_total_errors_symbol[5m]) * 60 > 10
        labels: {severity: warning}
        annotations:
          summary: "Symbol errors rising at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandReceiveErrors
        expr: >-
          rate(infiniband_port_in_errors_local_total[5m]) * 60 > 1
          or rate(infiniband_port_in_errors_local[5m]) * 60 > 1
        labels: {severity: warning}
        annotations:
          summary: "Damaged packets arriving at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandLinkRecoveries
        expr: >-
          increase(infiniband_port_errors_recover_total[10m]) > 2.5
          or increase(infiniband_port_total_errors_recover[10m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Link recovering from errors at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandIntegrityErrors
        expr: >-
          rate(infiniband_port_errors_integrity_total[5m]) > 0
          or rate(infiniband_port_total_errors_integrity[5m]) > 0
          or rate(infiniband_port_errors_overrun_total[5m]) > 0
          or rate(infiniband_port_total_errors_overrun[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Link integrity errors or buffer overruns at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandUncorrectableFEC
        expr: >-
          rate(infiniband_port_fec_uncorrectable_total[5m]) > 0
          or rate(infiniband_port_fec_uncorrectable[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Uncorrectable FEC blocks at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      # No tick is shorter than the time of one byte, so capacity gives a lower bound where the tick is unknown.
      - alert: InfiniBandCongestion
        expr: >-
          rate(infiniband_port_out_wait_total[5m]) * infiniband_port_out_tick_seconds > 0.2
          or rate(infiniband_port_out_wait[5m]) * infiniband_port_out_tick > 0.2
          or rate(infiniband_port_out_wait_total[5m]) / (infiniband_port_capacity_bytes_per_second > 0) > 0.2
          or rate(infiniband_port_out_wait[5m]) / (infiniband_port_capacity > 0) > 0.2
          or rate(infiniband_port_out_wait_overrun_seconds_total[5m]) > 0.2
          or rate(infiniband_port_out_wait_overrun[5m]) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Congestion at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandDiscards
        expr: >-
          rate(infiniband_port_out_errors_drop_total[5m]) * 60 > 10
          or rate(infiniband_port_out_errors_drop[5m]) * 60 > 10
        labels: {severity: warning}
        annotations:
          summary: "Packets discarded at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandCounterSaturated
        expr: infiniband_port_saturated > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A counter is full at {{ or $labels.instname $labels.name }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandTopologyChange
        expr: >-
          infiniband_fabric_differences{kind=~"node_added|node_changed|cable_added"} > 0
          or infiniband_fabric_diff_count{kind=~"node_added|node_changed|cable_added"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The fabric differs from its baseline: {{ with $labels.instname }}{{ . }}{{ else }}{{ $labels.fabric }}/{{ $labels.kind }}{{ end }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandStaleSweep
        expr: >-
          infiniband_fabric_sweep_age_seconds > 3 * infiniband_fabric_sweep_interval_seconds + 60
          or infiniband_fabric_sweep_age > 3 * infiniband_fabric_sweep_interval + 60
        labels: {severity: critical}
        annotations:
          summary: "Sweeps have stopped at {{ or $labels.instname $labels.fabric }} on {{ or $labels.hostname $labels.instance }}"

      - alert: InfiniBandAgentGone
        expr: >-
          (last_over_time(infiniband_agent_config_problems[1d]) unless infiniband_agent_config_problems)
          or (last_over_time(infiniband_agent_mads_sent[1d]) unless infiniband_agent_mads_sent)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The InfiniBand agent on {{ or $labels.hostname $labels.instance }} no longer reports"
