# Prometheus alert rules, for a scrape job named samovar. docs/how-to/runbook.md says what to do about each.
# Every web machine reports the figures of the shared database, so the rules take the max of those and never the sum.
groups:
  - name: samovar
    rules:
      - alert: SamovarDown
        expr: up{job="samovar"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} or its database does not answer."}
      - alert: SamovarNoWorker
        expr: max by (queue) (samovar_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker serves the {{ $labels.queue }} queue."}
      - alert: SamovarBrokerDown
        expr: samovar_broker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Host {{ $labels.host }} cannot reach Redis."}
      - alert: SamovarDiskLow
        expr: samovar_home_free_bytes < 2e9
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Host {{ $labels.host }} has {{ $value | humanize }}B free."}
      - alert: SamovarQueueStalled
        expr: max by (tenant) (samovar_queue_oldest_seconds) > 2 * 3600
        labels: {severity: warning}
        annotations: {summary: "A task of {{ $labels.tenant }} has waited {{ $value | humanizeDuration }}."}
      - alert: SamovarTasksFailing
        expr: max by (tenant, state) (increase(samovar_tasks_finished_total{state=~"failed|failed_reply"}[1h])) >= 3
        labels: {severity: warning}
        annotations: {summary: "Tasks of {{ $labels.tenant }} are ending as {{ $labels.state }}."}
      - alert: SamovarCommentsUnsent
        expr: max by (tenant) (samovar_comments_unsent) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Gitea is not taking the comments of {{ $labels.tenant }}."}
      - alert: SamovarPollingStalled
        expr: max(samovar_poll_oldest_seconds) > 900
        labels: {severity: warning}
        annotations: {summary: "A repository was last polled {{ $value | humanizeDuration }} ago."}
      - alert: SamovarIndexBehind
        expr: samovar_index_lag_sessions > 20
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Search on host {{ $labels.host }} is {{ $value }} sessions behind."}
      - alert: SamovarUpstreamDown
        expr: max by (tenant, upstream) (samovar_upstream_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The upstream {{ $labels.upstream }} of {{ $labels.tenant }} does not answer."}
      - alert: SamovarBackupOld
        expr: time() - max(samovar_last_backup_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "There has been no backup for two days."}
