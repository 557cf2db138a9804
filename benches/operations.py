#!/usr/bin/env python3
"""Times `/metrics` over a large ledger, and writing, sealing and verifying audit records.

    operations.py STEWARD [ACTIONS]

It needs `psql`.
"""

import sys
import time
import urllib.request
from collections.abc import Callable

from installation import installation
from status import AGENTS, LEDGER

RUNS = 50
RECORDS = 100_000


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(binary: str, actions: int) -> None:
    names = [f"agent{number}" for number in range(AGENTS)]
    with installation(binary, dict.fromkeys(names, "grants: { allow: http.get }")) as steward:
        steward.sql(f"\\set actions {actions}\n\\set agents {AGENTS}\n{LEDGER}")
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        times = sorted(seconds(lambda: fetch(f"{steward.url}/metrics").read()) * 1000 for _ in range(RUNS))
        print(f"/metrics over {actions} actions: p50 {times[RUNS // 2]:.0f} ms, p95 {times[RUNS * 95 // 100]:.0f} ms")

        records = min(RECORDS, actions)
        rulings = f"insert into transition (action, state, note) select id, 'ready', 'G-1' from action limit {records}"
        print(f"a transition with its record: {seconds(lambda: steward.sql(rulings)) / records * 1e6:.0f} µs")
        print(f"sealed: {records / seconds(lambda: steward.run('audit', 'head')):.0f} records a second")
        print(f"verified: {records / seconds(lambda: steward.run('audit', 'verify')):.0f} records a second")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [binary, *count] if len(count) < 2:
            measure(binary, int(count[0]) if count else 1_000_000)
        case _:
            sys.exit(__doc__)
