#!/usr/bin/env python3
"""Gives each first-parent commit of a range to paraph, as a scripted agent's change on its parent, and counts the fates.

The clone is only read. The policy must have no `clis`, and the tools that its gates need must be on the PATH.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Summary = dict[str, Any]

MANIFEST = "name: replay\nnodes:\n  - {id: commit, agent: backend, prompt: Replay it., cli: replay, max_attempts: 1}\n"
# No change may touch these directories, and no waiver excuses it.
PATHS = [".", ":!.github", ":!.paraph"]
WAIVABLE = {"tests-lost", "tests-weakened", "tests-rewritten", "protected-path"}


def git(repository: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=replay", "-c", "user.email=replay@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], cwd=repository, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        sys.exit(f"git {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout.strip()


@dataclass
class Replay:
    paraph: Path
    policy: str
    repository: Path
    out: Path

    def check_out(self, commit: str, script: str) -> None:
        """Commits the policy, with an agent that runs this script, on top of a commit."""
        git(self.repository, "checkout", "--quiet", "--force", "--detach", commit)
        policy = self.repository / ".paraph/policy.yaml"
        policy.parent.mkdir(exist_ok=True)
        policy.write_text(f"{self.policy}\nclis:\n  replay: {{command: {json.dumps(script)}}}\n", encoding="utf-8")
        git(self.repository, "add", "--force", str(policy))
        git(self.repository, "commit", "--quiet", "--message", "Add the policy")

    def run(self, name: str, *arguments: str | Path) -> Summary:
        """Runs paraph, and keeps its evidence and its summary under this name."""
        options: list[str | Path] = ["--json", "--trust", "--out", self.out / name]
        argv = [self.paraph, "run", *arguments, *options, "--signing-key", self.out / "key.pem"]
        done = subprocess.run(argv, cwd=self.repository, capture_output=True, encoding="utf-8")
        if done.returncode not in (0, 1):
            sys.exit(f"paraph run exited with {done.returncode} on {name}:\n{done.stderr}")
        (self.out / f"{name}.json").write_text(done.stdout, encoding="utf-8")
        summary: Summary = json.loads(done.stdout)
        return summary

    def fate(self, commit: str) -> tuple[str, str]:
        """Replays one commit. It returns what became of it, and the details."""
        if not git(self.repository, "diff", "--name-only", f"{commit}^", commit, "--", *PATHS):
            return "left out: nothing to apply", ""
        patch = f"git diff --binary {commit}^ {commit} -- {' '.join(PATHS)}"
        self.check_out(f"{commit}^", f"{patch} | git apply")
        name = commit[:10]
        summary = self.run(name, self.out / "manifest.yaml")
        if summary["status"] == "passed":
            return "landed", proofs(summary)
        reason = summary["nodes"][0]["reason"]
        if reason in WAIVABLE:
            summary = self.run(f"{name}-waived", "--resume", self.out / name, "--waive", "commit")
            if summary["status"] == "passed":
                excused = [f"{one['reason']} ({one['count']})" for one in summary["waivers"][0]["excused"]]
                return "landed with a waiver", f"{', '.join(excused)}; {proofs(summary)}"
        self.check_out(commit, "true")
        alone = self.run(f"{name}-alone")
        if alone["status"] != "passed":
            return "left out: red by itself", proofs(alone)
        return "refused", f"{summary['nodes'][0]['reason']}; {proofs(summary)}"


def proofs(summary: Summary) -> str:
    """Gives what each gate said in the last round that it had."""
    last = {gate["gate"]: gate["proof"] for gate in summary["gates"]}
    return "; ".join(last.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paraph", type=Path, help="the binary")
    parser.add_argument("clone", type=Path, help="a local clone of the project")
    parser.add_argument("range", help="such as v1.0..v2.0")
    parser.add_argument("policy", type=Path)
    parser.add_argument("--keep", type=Path, help="a new directory in which to keep the evidence of every run")
    options = parser.parse_args()

    commits = git(options.clone, "rev-list", "--first-parent", "--min-parents=1", "--reverse", options.range).split()
    if not commits:
        sys.exit(f"{options.range} holds no commit that has a parent")
    fates: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="paraph-replay-") as temporary:
        root = Path(temporary)
        out = (options.keep or root / "out").resolve()
        out.mkdir(parents=True)
        (out / "manifest.yaml").write_text(MANIFEST, encoding="utf-8")
        git(root, "clone", "--quiet", "--no-checkout", str(options.clone.resolve()), "repository")
        replay = Replay(options.paraph.resolve(), options.policy.read_text(encoding="utf-8"), root / "repository", out)
        subprocess.run([replay.paraph, "keygen", out / "key.pem"], check=True, capture_output=True)
        for commit in commits:
            fate, details = replay.fate(commit)
            fates[fate] += 1
            print(f"{commit[:10]}  {fate:<26}  {details}".rstrip(), flush=True)
    print(f"\n{len(commits)} commits")
    for fate, count in sorted(fates.items()):
        print(f"{count:5} {fate}")
    return 1 if fates["refused"] else 0


if __name__ == "__main__":
    sys.exit(main())
