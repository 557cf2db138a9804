# Prometheus alert rules. They expect one installation, scraped as the job `steward`.
#
# Every node reports the same gauges, so those take `max`; each counts for itself, so counters take `sum`.
groups:
  - name: steward
    rules:
      - alert: StewardDown
        expr: absent(up{job="steward"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Steward node answers.
          description: Agents do nothing, and hooks are not taken, until a node is back.

      - alert: StewardDatabaseDown
        expr: steward_database_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the database."
          description: That node takes no events and no work. Its log says why.

      - alert: StewardQueueIsSlow
        expr: max by (kind) (steward_queue_age_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} job has waited {{ $value | humanizeDuration }} for a node."
          description: For steps, raise `limits.concurrent_steps` or add a node. For others, look for a listener that is down.

      - alert: StewardJobsAreFailing
        expr: max by (kind) (max_over_time(steward_jobs_failing[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} job keeps failing."
          description: The log has the error, on lines with "trying again".

      - alert: StewardActionIsUnknown
        expr: max(steward_actions_unknown) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Actions that may or may not have happened: {{ $value }}."
          description: "`steward status` lists them. Look in the service, and settle each with `resolve`."

      # A counter first shows at 1, which is no increase, so a series that is new counts too.
      - alert: StewardActionWasContradicted
        expr: |
          sum by (tool) (
            increase(steward_action_transitions_total{state="contradicted"}[30m]) > 0
            or (steward_action_transitions_total{state="contradicted"}
                unless steward_action_transitions_total{state="contradicted"} offset 30m)
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tool }} reported a success that the service does not show."
          description: "`steward audit --kind action.contradicted --since 1h` says which action."

      - alert: StewardListenerIsDown
        expr: max by (listener) (steward_listener_up) == 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "The listener {{ $labels.listener }} is not working."
          description: Events from it wait, a `stop` or an approval among them. The log says why.

      - alert: StewardPostsAreFailing
        expr: max by (channel) (steward_posts_failing) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Posts to {{ $labels.channel }} do not leave."
          description: Replies and requests for approval are tried again for three days.

      - alert: StewardModelIsFailing
        expr: |
          sum by (model) (rate(steward_model_call_duration_seconds_count{outcome="outage"}[10m]))
            / sum by (model) (rate(steward_model_call_duration_seconds_count[10m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most calls to the model {{ $labels.model }} fail."
          description: Check its key and its provider. Work waits, or goes to an agent's next model.

      - alert: StewardToolIsFailing
        expr: |
          sum by (tool) (rate(steward_tool_call_duration_seconds_count{outcome=~"retry|unknown"}[15m]))
            / sum by (tool) (rate(steward_tool_call_duration_seconds_count[15m])) > 0.5
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "Most calls of {{ $labels.tool }} fail for the service's own reasons."
          description: The service is down, slow or limiting Steward's rate.

      - alert: StewardAgentIsOftenDenied
        expr: sum by (agent) (increase(steward_rulings_total{ruling="deny"}[30m])) > 20
        labels: { severity: warning }
        annotations:
          summary: "The gate keeps denying {{ $labels.agent }}."
          description: It lacks a grant, or has been misled. See `steward audit --kind ruling.deny --since 30m`.

      - alert: StewardSpendsMoreThanUsual
        expr: |
          sum(increase(steward_spend_dollars_total[1h])) > 5
          and sum(increase(steward_spend_dollars_total[1h])) > 10 * sum(increase(steward_spend_dollars_total[7d])) / 168
        labels: { severity: warning }
        annotations:
          summary: '${{ $value | printf "%.2f" }} was spent in an hour, over ten times the average of the last week.'
          description: "`steward usage 1d` shows by whom."

      - alert: StewardAuditIsBehind
        expr: max(steward_audit_lag_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Audit records are not being sealed.
          description: They are stored, but a change to them would not show until they are. The log says why.
