#!/usr/bin/env python3
"""Times `steward status`, from the start of the process to its end, over a large ledger.

    status.py STEWARD [ACTIONS]

All of the ledger is from the last day, which is the worst case. It needs `psql`.
"""

import sys
import time

from installation import installation

AGENTS = 20
RUNS = 50
LEDGER = """
create temporary view ago as select n, clock() - interval '23 hours' * (1 - n / :actions::float8) as at
from generate_series(1, :actions) as n;

insert into task (agent, place, post_to, state, audience, updated_at)
select 'agent' || n / 10 % :agents, 'github:acme/api#' || n, 'github:acme/api#' || n,
       case when n % 20000 = 0 then 'waiting' else 'converged' end, '"team"', at from ago where n % 10 = 0;

insert into action (actor, tool, args, risk, resources, place, task, depth, requesters, heard, marker, lane, state,
                    verification, attempts, created_at, updated_at)
select agent, case when n % 2 = 0 then 'github.read_pull' else 'github.comment' end,
       jsonb_build_object('repo', 'acme/api', 'number', n, 'body', repeat(md5(n::text), 8)),
       case when n % 2 = 0 then 'read' else 'write' end, array['acme/api#' || n], place, task.id, 0, '{}', '"team"', n, n,
       case when n % 50000 = 1 then 'unknown' when n % 100 = 3 then 'failed' else 'succeeded' end,
       case when n % 100 = 5 then 'unverified' when n % 100 > 5 and n % 2 = 1 then 'verified' end, 1, at, at
from ago join task on task.id = (n + 9) / 10 order by n;

insert into grant_use select "grant".id, action.id, actor, 1, updated_at from action join "grant" on holder = actor;

insert into entry (task, seq, at, body)
select task, id, updated_at, jsonb_build_object(
    'kind', 'step', 'definition', 1, 'chosen_because', 'it is the first choice',
    'outcomes', jsonb_build_array(jsonb_build_object('action', 'X-' || id)),
    'turn', jsonb_build_object('model', 'default', 'maker', 'some/model', 'raw', args, 'usage', '{"usd": 0.01}'::jsonb))
from action where id % 2 = 0;

insert into spend (agent, scopes, for_stranger, what, at, steps, usd, input_tokens, output_tokens, settled)
select actor, array[actor], false, 'default', updated_at, 1, 0.01, 2000, 200, true from action where id % 2 = 0;

vacuum analyze;
checkpoint;
"""


def measure(binary: str, actions: int) -> None:
    names = [f"agent{number}" for number in range(AGENTS)] + ["quiet"]
    with installation(binary, dict.fromkeys(names, "grants: { allow: http.get }")) as steward:
        steward.sql(f"\\set actions {actions}\n\\set agents {AGENTS}\n{LEDGER}")
        print(f"{steward.sql('select count(*) from action').strip()} actions")
        for words in (["status"], ["status", "agent3"], ["status", "quiet"], ["status", "verified"]):
            times = []
            for _ in range(RUNS):
                started = time.perf_counter()
                steward.run(*words)
                times.append((time.perf_counter() - started) * 1000)
            times.sort()
            print(f"{' '.join(words)}: p50 {times[RUNS // 2]:.0f} ms, p95 {times[RUNS * 95 // 100]:.0f} ms")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [binary, *count] if len(count) < 2:
            measure(binary, int(count[0]) if count else 1_000_000)
        case _:
            sys.exit(__doc__)
