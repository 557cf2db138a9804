# For `promtool test rules`: each alert fires on its trouble, and none on a calm day.
rule_files: [../../deploy/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="steward", instance="a"}', values: 1x60 }
      - { series: 'up{job="steward", instance="b"}', values: 0x60 }
      - { series: steward_database_up, values: 1x60 }
      - { series: 'steward_queue_age_seconds{kind="step"}', values: 2x60 }
      - { series: 'steward_jobs_failing{kind="step"}', values: 0x60 }
      - { series: steward_actions_unknown, values: 0x60 }
      - { series: 'steward_action_transitions_total{tool="reply", state="contradicted"}', values: 1x60 }
      - { series: 'steward_listener_up{listener="email:work"}', values: 1x60 }
      - { series: 'steward_model_call_duration_seconds_count{model="default", outcome="ok"}', values: 0+9x60 }
      - { series: 'steward_model_call_duration_seconds_count{model="default", outcome="outage"}', values: 0+1x60 }
      - { series: 'steward_tool_call_duration_seconds_count{tool="reply", outcome="refused"}', values: 0+1x60 }
      - { series: 'steward_rulings_total{agent="sre", ruling="allow"}', values: 0+9x60 }
      - { series: steward_spend_dollars_total, values: 0+0.01x60 }
      - { series: steward_audit_lag_seconds, values: 1x60 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 1h, exp_samples: [] }

  - interval: 1m
    input_series:
      - { series: 'up{job="steward"}', values: 0x60 }
      - { series: steward_database_up, values: 0x60 }
      - { series: 'steward_queue_age_seconds{kind="step"}', values: 0+60x60 }
      - { series: 'steward_jobs_failing{kind="step"}', values: 1x60 }
      - { series: steward_actions_unknown, values: 1x60 }
      - { series: 'steward_action_transitions_total{tool="reply", state="contradicted"}', values: _x50 1x10 }
      - { series: 'steward_listener_up{listener="email:work"}', values: 0x60 }
      - { series: 'steward_posts_failing{channel="email"}', values: 1x60 }
      - { series: 'steward_model_call_duration_seconds_count{model="default", outcome="outage"}', values: 0+1x60 }
      - { series: 'steward_tool_call_duration_seconds_count{tool="reply", outcome="retry"}', values: 0+1x60 }
      - { series: 'steward_rulings_total{agent="sre", ruling="deny"}', values: 0+1x60 }
      - { series: steward_spend_dollars_total, values: 0+1x60 }
      - { series: steward_audit_lag_seconds, values: 0+60x60 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 1h
        exp_samples: [{ labels: "{}", value: 13 }]
