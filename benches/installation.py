"""A Steward of its own for a benchmark: a folder, a private Postgres and a running node."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Steward:
    def __init__(self, binary: str, folder: Path) -> None:
        self.folder = folder
        self.url = ""
        self.command = [binary, "--config", str(folder / "steward.toml")]

    def run(self, *words: str, text: str = "", log: str = "error") -> subprocess.CompletedProcess[str]:
        command, environment = [*self.command, *words], {"PATH": os.environ["PATH"], "STEWARD_LOG": log}
        return subprocess.run(command, input=text, env=environment, text=True, capture_output=True, check=True)

    def sql(self, script: str) -> str:
        socket = str(self.folder / ".steward/postgres")
        command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", socket, "-p", "5432", "postgres", "steward"]
        return subprocess.run(command, input=script, text=True, stdout=subprocess.PIPE, check=True).stdout


@contextmanager
def installation(binary: str, actors: dict[str, str]) -> Iterator[Steward]:
    """`actors` gives each one's settings."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "agents").mkdir()
        for actor, settings in actors.items():
            (folder / f"agents/{actor}.md").write_text(f"---\n{settings}\n---\nTakes part in a benchmark.\n")
        model = "provider = 'openai'\nmodel = 'unused'\nurl = 'http://127.0.0.1:9/v1'"
        (folder / "steward.toml").write_text(f"listen = '127.0.0.1:0'\n[models.default]\n{model}\n")
        steward = Steward(binary, folder)
        # A node keeps the database up between commands.
        environment = {"PATH": os.environ["PATH"]}
        with subprocess.Popen([*steward.command, "run"], env=environment, stderr=subprocess.PIPE, text=True) as node:
            try:
                ready = next((line for line in node.stderr or [] if "ready on" in line), None)
                steward.url = ready.split()[-1] if ready else sys.exit("the node did not start")
                yield steward
            finally:
                node.terminate()
