#!/usr/bin/env python3
"""How the readers' time and memory grow with awkward input: `benches/readers.py STEWARD`.

Each shape is read at a quarter of its limit, at its limit, and at four times that. The first ratio should be
about four or less, and so should the cost past the limit against the cost at it.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

KIB = 1024
SETTINGS = "[models.default]\nprovider = 'openai'\nmodel = 'none'\nurl = 'http://127.0.0.1:9/v1'\n"
MAIL = "From: dana@example.test\nTo: steward@example.test\nSubject: Re: merge [A-17]\n\n"

# A shape is what comes first, what is repeated, and what comes last.
Shape = tuple[str, str, str]
COMMENTS: dict[str, Shape] = {
    "one word": ("@steward ", "x", ""),
    "many mentions": ("", "@steward approve\n", ""),
    "a command's words": ("@steward scorecards", " weekly", ""),
    "a reminder": ("@steward remind me", " every monday and", " to look"),
    "nested quotes": ("", ">", " @steward status"),
    "open brackets": ("@steward ", "[*`<", ""),
}
MAILS: dict[str, Shape] = {
    "many approvals": (MAIL, "approve A-17\n", ""),
    "near attributions": (MAIL, "On 1/1/2027 Dana\n", ""),
    "sign-offs": (MAIL + "Yes\n", "Thanks,\nDana\n\n", ""),
}
DEFINITIONS: dict[str, Shape] = {
    "many grants": ("---\ngrants:\n", "  - { allow: http.get, scope: 'https://a.test' }\n", "---\n"),
    "many schedules": ("---\non:\n", "  - { cron: '0 9 * * 1-5', timezone: Europe/Berlin }\n", "---\n"),
    "an unknown key": ("---\n? ", "x", "\n: 1\n---\n"),
    "a time zone": ("---\ntimezone: ", "x", "\n---\n"),
    "a schedule in words": ("---\non: { cron: every", " monday and", " }\n---\n"),
    "a crontab line": ("---\non: { cron: '0", ",0-59", " * * * *' }\n---\n"),
    "nested lists": ("---\nroles: ", "[", "\n---\n"),
}


def cost(folder: Path, command: list[str]) -> tuple[float, float]:
    """Seconds of CPU and MiB at the peak. Being ended by a signal is a failure."""
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if os.WIFSIGNALED(status):
        sys.exit(f"{command[1:]} was ended by signal {os.WTERMSIG(status)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / KIB


def main(steward: str, folder: Path) -> None:
    (folder / "agents").mkdir()
    (folder / "steward.toml").write_text(SETTINGS)

    def reader(file: str, *words: str) -> Callable[[str], tuple[float, float]]:
        def read(text: str) -> tuple[float, float]:
            (folder / file).write_text(text)
            return cost(folder, [steward, *words])

        return read

    print(f"{'':34}{'a quarter':>18}{'the limit':>18}{'four times':>18}")
    for kind, limit, shapes, read in [
        ("comment", 512 * KIB, COMMENTS, reader("text", "explain", "comment", "text")),
        ("mail", 512 * KIB, MAILS, reader("text", "explain", "email", "text")),
        ("definition", 256 * KIB, DEFINITIONS, reader("agents/a.md", "check")),
    ]:
        for name, (first, middle, last) in shapes.items():
            counts = [(size - len(first + last)) // len(middle) for size in (limit // 4, limit, limit * 4)]
            costs = [read(first + middle * count + last) for count in counts]
            cells = "".join(f"{seconds:8.2f} s{memory:4.0f} MiB" for seconds, memory in costs)
            print(f"{kind + ': ' + name:34}{cells}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(str(Path(sys.argv[1]).resolve()), Path(scratch))
