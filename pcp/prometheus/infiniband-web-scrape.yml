# A Prometheus config for the agent's own /metrics, which the setting web turns on.
# Merge it into yours, and list your collectors as targets.
rule_files:
  - infiniband-rules.yml

scrape_configs:
  - job_name: infiniband-web
    scrape_interval: 1m
    scrape_timeout: 50s
    # An address other than loopback needs these, to match the agent's web_config.
    # scheme: https
    # tls_config: {ca_file: ca.pem}
    # basic_auth: {username: prometheus, password_file: infiniband.password}
    static_configs:
      - targets: ["localhost:9315"]
