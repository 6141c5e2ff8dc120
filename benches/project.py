#!/usr/bin/env python3
"""Times one small change to a real project, beside a fresh clone, install and test by hand. Both have warm caches.

It runs the project's own commands, and those may use the network. It works in a clone, with a home of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MANIFEST = "{name: one, nodes: [{id: edit, agent: backend, prompt: Go., cli: instant}]}"


def seconds_of(script: str, directory: Path, environment: dict[str, str]) -> float:
    began = time.perf_counter()
    done = subprocess.run(["sh", "-ec", script], cwd=directory, env=environment, capture_output=True)
    if done.returncode != 0:
        sys.exit(f"`{script}` failed:\n{(done.stdout + done.stderr).decode(errors='replace')[-3000:]}")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paraph", type=Path)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--setup", required=True)
    parser.add_argument("--test", required=True, help="a command that writes a JUnit report to report.xml")
    parser.add_argument("--env", nargs="*", default=[], help="variables to pass on, such as a registry's address")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    policy = {
        "setup": arguments.setup,
        "env": arguments.env,
        "gates": {"tests": {"command": arguments.test, "junit": "report.xml"}},
        "clis": {"instant": {"command": "echo 'One more line.' >> README.md"}},
    }
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        clone = root / "project"
        (root / "home").mkdir()
        environment = {name: os.environ[name] for name in ["PATH", *arguments.env]} | {"HOME": str(root / "home")}
        subprocess.run(["git", "clone", "--quiet", arguments.repository, clone], check=True)
        (clone / ".paraph").mkdir(exist_ok=True)
        (clone / ".paraph/policy.yaml").write_text(json.dumps(policy))
        (root / "one.yaml").write_text(MANIFEST)
        commit = "git add -f .paraph; git -c user.name=bench -c user.email=bench@example.com commit -qm policy"
        seconds_of(commit, clone, environment)

        def by_hand(number: int) -> float:
            script = f"git clone -q project hand-{number}; cd hand-{number}; {arguments.setup}; {arguments.test}"
            return seconds_of(script, root, environment)

        def with_paraph() -> float:
            seconds = seconds_of('"$PARAPH" run ../one.yaml --trust', clone, environment | program)
            time.sleep(2)  # paraph goes on removing its files, which must not slow its peer.
            return seconds

        program = {"PARAPH": str(arguments.paraph.resolve())}
        # The first pair only fills the caches.
        pairs = [(with_paraph(), by_hand(number)) for number in range(arguments.repeats + 1)][1:]
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"paraph {ours:.2f} s, by hand {theirs:.2f} s: {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
