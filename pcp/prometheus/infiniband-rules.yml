# Alert rules for pmproxy's /metrics, with the thresholds of the pmie rules.
# instname can hold a node description, which any host can set: treat it as text.
groups:
  - name: infiniband
    rules:
      - alert: InfiniBandLinkDown
        expr: >-
          infiniband_port_failed == 1
          or infiniband_fabric_port_failed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Link down at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandLinkFlapping
        expr: >-
          increase(infiniband_port_flaps[10m]) > 2.5
          or increase(infiniband_fabric_port_flaps[10m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Link flapping at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandLinkDegraded
        expr: >-
          infiniband_port_degraded == 1
          or infiniband_fabric_port_degraded == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Link degraded at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandSymbolErrors
        expr: >-
          rate(infiniband_port_total_errors_symbol[5m]) * 60 > 10
          or rate(infiniband_fabric_port_total_errors_symbol[5m]) * 60 > 10
        labels: {severity: warning}
        annotations:
          summary: "Symbol errors rising at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandReceiveErrors
        expr: >-
          rate(infiniband_port_in_errors_local[5m]) * 60 > 1
          or rate(infiniband_fabric_port_in_errors_local[5m]) * 60 > 1
        labels: {severity: warning}
        annotations:
          summary: "Damaged packets arriving at {{ $labels.instname }} on {{ $labels.hostname }}"

      # For fabric ports, add the metric to the scrape's names.
      - alert: InfiniBandUncorrectableFEC
        expr: >-
          rate(infiniband_port_fec_uncorrectable[5m]) > 0
          or rate(infiniband_fabric_port_fec_uncorrectable[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Uncorrectable FEC blocks at {{ $labels.instname }} on {{ $labels.hostname }}"

      # The length of a tick depends on the device. Set this from a busy, healthy port.
      - alert: InfiniBandCongestion
        expr: >-
          rate(infiniband_port_out_wait[5m]) > 1e8
          or rate(infiniband_fabric_port_out_wait[5m]) > 1e8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Congestion at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandDiscards
        expr: >-
          rate(infiniband_port_out_errors_drop[5m]) * 60 > 10
          or rate(infiniband_fabric_port_out_errors_drop[5m]) * 60 > 10
        labels: {severity: warning}
        annotations:
          summary: "Packets discarded at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandCounterSaturated
        expr: >-
          infiniband_port_saturated > 0
          or infiniband_fabric_port_saturated > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A counter is full at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandNodeSilent
        expr: >-
          infiniband_fabric_silent > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes do not answer behind {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandTopologyChange
        expr: >-
          infiniband_fabric_diff_count{kind!~"lid_changed|description_changed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The fabric differs from its baseline: {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandStaleSweep
        expr: >-
          infiniband_fabric_sweep_age > 3 * infiniband_fabric_sweep_interval + 60
        labels: {severity: critical}
        annotations:
          summary: "Sweeps have stopped at {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandFabricUnreachable
        expr: >-
          infiniband_fabric_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The fabric cannot be reached from {{ $labels.instname }} on {{ $labels.hostname }}"

      - alert: InfiniBandAgentGone
        expr: >-
          last_over_time(infiniband_agent_mads_sent[1d]) unless infiniband_agent_mads_sent
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The InfiniBand agent on {{ $labels.hostname }} no longer reports"
