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
          infiniband.port.in.errors.local,\
          infiniband.port.out.errors.drop,\
          infiniband.port.total.errors.symbol,\
          infiniband.port.fec.uncorrectable,\
          infiniband.fabric.reachable,\
          infiniband.fabric.silent,\
          infiniband.fabric.sweep.age,\
          infiniband.fabric.sweep.interval,\
          infiniband.fabric.diff.count,\
          infiniband.fabric.port.failed,\
          infiniband.fabric.port.degraded,\
          infiniband.fabric.port.flaps,\
          infiniband.fabric.port.saturated,\
          infiniband.fabric.port.out.bytes,\
          infiniband.fabric.port.out.wait,\
          infiniband.fabric.port.in.errors.local,\
          infiniband.fabric.port.out.errors.drop,\
          infiniband.fabric.port.total.errors.symbol"
    static_configs:
      - targets: ["localhost:44322"]
