#!/usr/bin/env python3
"""Times `status` over a large ledger: as a running node answers it, and as a command from its start to its end.

    status.py STEWARD [ACTIONS]

All of the ledger is from the last day, which is the worst case. It needs `psql`.
"""

import json
import sys
import time
import urllib.request
from collections.abc import Callable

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


def timed(ask: Callable[[str], object], words: str) -> str:
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        ask(words)
        times.append((time.perf_counter() - started) * 1000)
    times.sort()
    return f"p50 {times[RUNS // 2]:.0f} ms, p95 {times[RUNS * 95 // 100]:.0f} ms"


def measure(binary: str, actions: int) -> None:
    names = [f"agent{number}" for number in range(AGENTS)] + ["quiet"]
    actors = dict.fromkeys(names, "grants: { allow: http.get }") | {"dana": "kind: person\nroles: admin"}
    with installation(binary, actors) as steward:
        steward.sql(f"\\set actions {actions}\n\\set agents {AGENTS}\n{LEDGER}")
        print(f"{steward.sql('select count(*) from action').strip()} actions")
        token = json.loads(steward.run("token", "create", "dana", "--json").stdout)["token"]
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

        def of_node(words: str) -> None:
            body = json.dumps({"command": words}).encode()
            with urllib.request.urlopen(urllib.request.Request(f"{steward.url}/api/commands", body, headers)) as answer:
                assert json.load(answer)["state"] == "succeeded"

        for words in ("status", "status agent3", "status quiet", "status verified"):
            by_command = timed(lambda it: steward.run(*it.split()), words)
            print(f"{words}: from a node {timed(of_node, words)}; as a command {by_command}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [binary, *count] if len(count) < 2:
            measure(binary, int(count[0]) if count else 1_000_000)
        case _:
            sys.exit(__doc__)
