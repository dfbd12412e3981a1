# A Prometheus config for pmproxy. Merge it into yours, and list your hosts and
# collectors as targets.
#
# Keep the names. Without them pmproxy fetches every metric, and a collector
# then reads the lane and detail counters of every port in every sweep.
rule_files:
  - infiniband-rules.yml

scrape_configs:
  - job_name: infiniband
    scrape_interval: 1m
    scrape_timeout: 50s
    params:
      names:
        - "infiniband.agent.mads_sent,\
          infiniband.port.up,\
          infiniband.port.failed,\
          infiniband.port.degraded,\
          infiniband.port.flaps,\
          infiniband.port.saturated,\
          infiniband.port.capacity,\
          infiniband.port.in.bytes,\
          infiniband.port.out.bytes,\
          infiniband.port.out.wait,\
          infiniband.port.out.tick,\
          infiniband.port.out.wait_overrun,\
          infiniband.port.in.errors.local,\
          infiniband.port.out.errors.drop,\
          infiniband.port.total.errors.symbol,\
          infiniband.port.total.errors.recover,\
          infiniband.port.total.errors.integrity,\
          infiniband.port.total.errors.overrun,\
          infiniband.port.fec.uncorrectable,\
          infiniband.finding.severity,\
          infiniband.finding.muted,\
          infiniband.finding.brief.severity,\
          infiniband.finding.verdict,\
          infiniband.finding.open,\
          infiniband.finding.opened,\
          infiniband.fabric.reachable,\
          infiniband.fabric.sweep.age,\
          infiniband.fabric.sweep.interval,\
          infiniband.fabric.diff.count,\
          infiniband.fabric.port.out.bytes,\
          infiniband.fabric.port.out.wait"
    static_configs:
      - targets: ["localhost:44322"]
