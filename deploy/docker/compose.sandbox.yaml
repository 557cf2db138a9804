# For agents that have workspaces: copy this beside compose.yaml, as compose.override.yaml.
# A sandbox makes namespaces and mounts a /proc of its own, which Docker's default profiles forbid.
services:
  steward:
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    pids_limit: 8192
