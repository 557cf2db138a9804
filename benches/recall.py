#!/usr/bin/env python3
"""Measures recall through the real binary: how fast it is, and how good on labelled conversations.

    recall.py STEWARD speed [ENTRIES]
    recall.py STEWARD quality FILE...

Each FILE is one conversation as JSON: `turns`, each with its `id` and a `text` that starts with the speaker's name
and a colon, and `questions`, each with a `question` and the ids of its `evidence`. Each run has a private Postgres of
its own.
"""

import itertools
import json
import random
import re
import sys
import time
from pathlib import Path

from installation import Steward, installation

PEOPLE = {"dana": "kind: person"}
VOCABULARY = 50_000
QUERIES = 300


def load(steward: Steward, entries: list[dict[str, str]]) -> None:
    steward.run("memory", "import", "-", text="\n".join(json.dumps(entry) for entry in entries))


def speed(binary: str, count: int) -> None:
    """Entries of 10 to 40 words and queries of 3 to 12, drawn by Zipf's law with no word too common to index."""
    draw = random.Random(1)
    words = [f"w{rank}" for rank in range(VOCABULARY)]
    weights = list(itertools.accumulate(1 / (rank + 2.7) for rank in range(VOCABULARY)))

    def text(fewest: int, most: int) -> str:
        return " ".join(draw.choices(words, cum_weights=weights, k=draw.randint(fewest, most)))

    with installation(binary, PEOPLE) as steward:
        entries = [{"id": f"e{number}", "text": text(10, 40)} for number in range(count)]
        started = time.monotonic()
        load(steward, entries)
        print(f"imported {count} entries in {time.monotonic() - started:.0f} s")
        queries = "".join(f"memory {text(3, 12)}\n" for _ in range(QUERIES))
        log = steward.run("chat", text=queries, log="steward::memory=debug").stderr
    times = sorted(int(micros) / 1000 for micros in re.findall(rf"recalled micros=(\d+) entries={count}", log))
    if len(times) != QUERIES:
        sys.exit(f"{len(times)} of {QUERIES} recalls were logged")
    print(", ".join(f"p{share} {times[QUERIES * share // 100]:.1f} ms" for share in (50, 95, 99)))


def quality(binary: str, files: list[str]) -> None:
    shares: list[float] = []
    for file in files:
        conversation, first = json.loads(Path(file).read_text()), len(shares)
        with installation(binary, PEOPLE) as steward:
            load(steward, [{"id": turn["id"], "text": turn["text"]} for turn in conversation["turns"]])
            for question in conversation["questions"]:
                found = json.loads(steward.run("memory", question["question"], "--json").stdout)
                evidence, ten = question["evidence"], {entry["id"] for entry in found[:10]}
                shares.append(sum(turn in ten for turn in evidence) / len(evidence))
        print(f"{Path(file).name}: {sum(shares[first:]) / (len(shares) - first):.3f}")
    print(f"recall@10 over {len(shares)} questions: {sum(shares) / len(shares):.3f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [binary, "speed", *count] if len(count) < 2:
            speed(binary, int(count[0]) if count else 100_000)
        case [binary, "quality", *files] if files:
            quality(binary, files)
        case _:
            sys.exit(__doc__)
