# Parca scrapes a CPU profile of each service from agents that run with --listen and --token-file.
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
    http_sd_configs:
      # One for each agent, by an IP address, its host's name, or a name given to its --allow-host.
      # If Parca's address may change, as in a pod, add &scraper=NAME, with another name for each replica.
      # `whole` lifts the limit on a profile's size, which only Pyroscope needs.
      - url: http://127.0.0.1:7070/targets?whole=1
        refresh_interval: 30s
        authorization:
          type: Bearer
          credentials_file: /etc/parca/hearth-token
    profiling_config:
      pprof_config:
        process_cpu: {enabled: true, delta: true, path: /debug/pprof/profile}
        # Only Go programs have these.
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
