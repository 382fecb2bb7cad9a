# Parca scrapes CPU profiles from agents that run with --listen and --token-file.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: hearth
    scrape_interval: 10s
    authorization:
      credentials_file: /etc/parca/hearth-token
    static_configs:
      # An IP address, the agent's host name, or a name given to its --allow-host.
      - targets: ["127.0.0.1:7070"]
    profiling_config:
      pprof_config:
        process_cpu: {enabled: true, delta: true, path: /debug/pprof/profile}
        # Only Go programs have these.
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
