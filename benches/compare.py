#!/usr/bin/env python3
"""Times paraph beside make, git and Bernstein, with its sandbox, log and signing on, and prints a Markdown table.

Start it with benches/run, which builds paraph, installs Bernstein and cuts off the network.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Node = dict[str, object]
Argv = Sequence[str | Path]
IDLE_GATE = {"any": {"command": "true"}}


@dataclass
class Timing:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"


@dataclass
class Bench:
    paraph: Path
    bernstein: Path
    root: Path
    repeats: int
    entries: int

    def call(self, argv: Argv, directory: Path, **env: str) -> Timing:
        """Memory is the peak of the largest single process, as GNU time reports it."""
        usage = self.root / "usage"
        environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.root / "home"), **env}
        environment["TMPDIR"] = str(self.root / "tmp")
        began = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", "-o", usage, *argv], cwd=directory, env=environment, capture_output=True
        )
        seconds = time.perf_counter() - began
        if done.returncode != 0:
            sys.exit(f"{argv} failed:\n{(done.stdout + done.stderr).decode(errors='replace')[-2000:]}")
        # paraph removes large worktrees after it has exited, which must not slow the next program.
        while any((self.root / "tmp").glob("paraph-*")):
            time.sleep(0.1)
        return Timing(seconds, int(usage.read_text()) / 1024)

    def race(self, *runners: Callable[[], Timing]) -> list[Timing]:
        """The median of each. They take turns, so that a slow moment of the machine falls on all alike."""
        rounds = [[runner() for runner in runners] for _ in range(self.repeats)]
        return [
            Timing(statistics.median(one.seconds for one in runs), max(one.mebibytes for one in runs))
            for runs in zip(*rounds, strict=True)
        ]

    def repository(self, files: dict[str, str]) -> Path:
        directory = Path(tempfile.mkdtemp(dir=self.root))
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        commit = "git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm start"
        self.call(["sh", "-c", f"git init -q && git add -A && {commit} && git gc -q"], directory)
        return directory

    def job(self, nodes: list[Node]) -> Path:
        """A repository with the same graph as a manifest and as a Makefile."""
        rules = [f"{node['id']}: {' '.join(needs(node))}\n\t@{node['command']}\n" for node in nodes]
        ids = " ".join(str(node["id"]) for node in nodes)
        return self.repository({
            "job.yaml": manifest(nodes),
            "Makefile": f".PHONY: all {ids}\nall: {ids}\n{''.join(rules)}",
            ".gitignore": ".sdd\nruns\n",
            ".sdd/runtime/workspace_trust.json": '{"trusted": true}',
        })

    def run_paraph(self, directory: Path) -> Callable[[], Timing]:
        # In CI paraph refuses to run without a sandbox.
        argv: Argv = [self.paraph, "run", "job.yaml", "--trust", "--jobs", "8", "--signing-key", self.root / "key.pem"]
        return lambda: self.call(argv, directory, CI="true")

    def run_bernstein(self, directory: Path) -> Callable[[], Timing]:
        return lambda: self.call([self.bernstein / "bernstein", "workflow", "run", "job.yaml"], directory)

    def run_make(self, directory: Path) -> Callable[[], Timing]:
        return lambda: self.call(["make", "-j8"], directory)


def needs(node: Node) -> list[str]:
    names = node.get("depends_on")
    return names if isinstance(names, list) else []


def manifest(nodes: list[Node]) -> str:
    return json.dumps({"name": "bench", "description": "A benchmark.", "nodes": nodes})


def chains(count: int, length: int, command: Callable[[int, int], str]) -> list[Node]:
    return [
        {"id": f"c{chain}-{step}", "command": command(chain, step), "depends_on": [f"c{chain}-{step - 1}"][:step]}
        for chain in range(count)
        for step in range(length)
    ]


def row(work: str, ours: str, peers: str, result: str, target: str, met: bool) -> None:
    print(f"| {work} | {ours} | {peers} | {result} | {target} | {'yes' if met else '**no**'} |", flush=True)


def three_nodes(bench: Bench) -> None:
    job = bench.job([
        {"id": "hello", "command": "echo hello"},
        {"id": "world", "command": "echo world"},
        {"id": "join", "command": "echo join", "depends_on": ["hello", "world"]},
    ])
    ours, theirs = bench.race(bench.run_paraph(job), bench.run_bernstein(job))
    ratio = theirs.seconds / ours.seconds
    row("Three `echo` nodes", f"{ours}, {ours.mebibytes:.0f} MiB", f"Bernstein {theirs}, {theirs.mebibytes:.0f} MiB",
        f"{ratio:.0f} times faster", "50 times, under 30 MiB", ratio >= 50 and ours.mebibytes < 30)


def against_make(bench: Bench, work: str, nodes: list[Node], most: float) -> None:
    job = bench.job(nodes)
    ours, make, theirs = bench.race(bench.run_paraph(job), bench.run_make(job), bench.run_bernstein(job))
    ratio = ours.seconds / make.seconds
    row(work, str(ours), f"`make -j8` {make}; Bernstein {theirs}", f"{ratio:.2f} times make", f"{most} at most",
        ratio <= most)


def thousand_nodes(bench: Bench) -> None:
    against_make(bench, "1,000 `true` nodes in 50 chains", chains(50, 20, lambda *_: "true"), 2)


def uneven_sleeps(bench: Bench) -> None:
    nodes = chains(4, 4, lambda chain, step: "sleep 2" if chain == step else "sleep 0.1")
    against_make(bench, "Four chains of four sleeps, each slow at another step", nodes, 1.05)


def ten_thousand_nodes(bench: Bench) -> None:
    small, large = bench.race(*(bench.run_paraph(bench.job(chains(50, n, lambda *_: "true"))) for n in (20, 200)))
    ratio = large.seconds / small.seconds
    row("10,000 `true` nodes", f"{large}, {large.mebibytes:.0f} MiB", f"1,000 nodes {small}", f"{ratio:.1f} times",
        "12 at most, under 200 MiB", ratio <= 12 and large.mebibytes < 200)


def bernsteins_log(bench: Bench) -> None:
    directory = Path(tempfile.mkdtemp(dir=bench.root))
    write = (
        "from pathlib import Path; from bernstein.core.security.audit import AuditLog\n"
        "log = AuditLog(Path('.sdd/audit'))\n"
        "for n in range(20000): log.log('task.created', 'bench', 'task', str(n), {'title': f'Task {n}'})"
    )
    bench.call([bench.bernstein / "python", "-c", write], directory)
    bench.call([bench.bernstein / "bernstein", "audit", "seal"], directory)
    key = (bench.root / "home/.local/state/bernstein/audit.key").read_text()
    ours, theirs = bench.race(
        lambda: bench.call([bench.paraph, "verify", ".sdd/audit"], directory, PARAPH_AUDIT_KEY=key),
        lambda: bench.call([bench.bernstein / "bernstein", "audit", "verify"], directory),
    )
    ratio = theirs.seconds / ours.seconds
    row("Verifying Bernstein's log of 20,000 events", str(ours), f"Bernstein {theirs}", f"{ratio:.0f} times faster",
        "30 times", ratio >= 30)


def ladder(bench: Bench) -> None:
    def job(changes: int) -> Path:
        """Changes in pairs, of which each builds on both of the pair before."""
        nodes: list[Node] = [
            {"id": f"n{n}", "command": f"echo > {n}.txt", "produces": "change",
             "depends_on": [f"n{n // 2 * 2 - back}" for back in (2, 1) if n >= 2]}
            for n in range(changes)
        ]
        return bench.repository({"job.yaml": manifest(nodes), ".paraph/policy.yaml": json.dumps({"gates": IDLE_GATE})})

    short, long = bench.race(bench.run_paraph(job(100)), bench.run_paraph(job(300)))
    ratio = long.seconds / short.seconds
    row("A ladder of 300 changes", str(long), f"100 changes {short}", f"{ratio:.1f} times", "4 at most", ratio <= 4)


def instant_agents(count: int) -> dict[str, str]:
    """The manifest and the policy of a job in which each agent only writes one small file."""
    policy = {"gates": IDLE_GATE, "clis": {"instant": {"command": "echo hi > $PARAPH_NODE.txt"}}}
    agents: list[Node] = [{"id": f"a{n}", "agent": "backend", "prompt": "Go.", "cli": "instant"} for n in range(count)]
    return {"job.yaml": manifest(agents), ".paraph/policy.yaml": json.dumps(policy)}


def on_30_000_files(bench: Bench, agents: int, more_files: dict[str, str]) -> tuple[Timing, Timing, Timing]:
    """Times paraph's first run, its later ones, and as many `git worktree add` as there are agents."""
    files = {f"src/{n // 100}/{n}.txt": f"line {n}\n" * 40 for n in range(30_000)}
    repository = bench.repository(files | more_files | instant_agents(agents))

    def worktrees() -> Timing:
        into = Path(tempfile.mkdtemp(dir=bench.root))
        script = f"for n in $(seq {agents}); do git worktree add -q --detach {into}/$n; done"
        return bench.call(["sh", "-ec", script], repository)

    first = bench.run_paraph(repository)()
    later, git = bench.race(bench.run_paraph(repository), worktrees)
    return first, later, git


def one_change(bench: Bench) -> None:
    first, later, git = on_30_000_files(bench, 1, {".gitattributes": "* text=auto\n"})
    ratio = later.seconds / git.seconds
    row("One change in 30,000 files with a `.gitattributes`, second run", f"{later}; the first {first}",
        f"one `git worktree add` {git}", f"{ratio:.2f} times git", "2 at most", ratio <= 2)


def eight_agents(bench: Bench) -> None:
    first, later, git = on_30_000_files(bench, 8, {})
    ratio = max(first.seconds, later.seconds) / git.seconds
    row("Eight instant agents on 30,000 files", f"{first}; later runs {later}", f"eight `git worktree add` {git}",
        f"{first.seconds / git.seconds:.2f} and {later.seconds / git.seconds:.2f} times git", "1 at most", ratio <= 1)


def repeated_work(bench: Bench) -> None:
    policy = {"setup": "touch installed", "gates": IDLE_GATE}
    nodes: list[Node] = [{"id": "edit", "command": "touch new", "produces": "change", "done_when": "test -f new"}]
    repository = bench.repository({"job.yaml": manifest(nodes), ".paraph/policy.yaml": json.dumps(policy)})

    def setups_and_suites() -> tuple[int, int]:
        evidence = Path(tempfile.mkdtemp(dir=bench.root))
        bench.call([bench.paraph, "run", "job.yaml", "--trust", "--out", evidence], repository)
        events = [json.loads(line) for line in (evidence / "audit.jsonl").read_text().splitlines()]
        started = [event.get("step", event["event"]) for event in events if event["event"].endswith("_started")]
        return started.count("setup"), started.count("gate_started")

    first, again = setups_and_suites(), setups_and_suites()
    row("One change with a `done_when`: setups and suite runs", "{} and {}; again {} and {}".format(*first, *again),
        "", "", "3 and 2; again 2 and 1", all(a <= b for a, b in zip(first + again, (3, 2, 2, 1), strict=True)))


def grown_ledger(bench: Bench, entries: int) -> tuple[Path, Path]:
    """A repository with this many commits, each with a receipt in its ledger, and the evidence of one more run."""
    policy = {"gates": IDLE_GATE, "clis": {"instant": {"command": "echo 0 > src/0/0.txt"}}}
    nodes: list[Node] = [{"id": "code", "agent": "backend", "prompt": "Go.", "cli": "instant"}]
    nodes += [{"id": f"check-{n}", "command": "true", "depends_on": ["code"]} for n in range(2)]
    files = {f"src/{n % 40}/{n // 40}.txt": "start\n" for n in range(1000)}
    repository = bench.repository({**files, "job.yaml": manifest(nodes), ".paraph/policy.yaml": json.dumps(policy)})
    evidence, key = repository / ".git/evidence", repository / ".git/key.pem"
    bench.call([bench.paraph, "keygen", key], repository)
    bench.call([bench.paraph, "run", "job.yaml", "--trust", "--out", evidence, "--signing-key", key], repository)
    script = Path(__file__).resolve().with_name("grow_ledger.py")
    bench.call([bench.bernstein / "python", script, evidence / "receipt.json", key, str(entries)], repository)
    return repository, evidence


def ledger(bench: Bench) -> None:
    sizes = [bench.entries // 100, bench.entries // 10, bench.entries]
    tiny, small, large = (grown_ledger(bench, size) for size in sizes)

    def audit(repository: Path, entries: int) -> Callable[[], Timing]:
        argv: Argv = [bench.paraph, "audit", f"HEAD~{entries}..HEAD", "--public-key", ".git/key.pub.pem", "--json"]
        return lambda: bench.call(argv, repository)

    def record(repository: Path, evidence: Path) -> Timing:
        timing = bench.call([bench.paraph, "record", evidence, "--signing-key", ".git/key.pem"], repository)
        bench.call(["git", "branch", "-f", "paraph-ledger", "paraph-ledger~"], repository)
        return timing

    tenth, whole = bench.race(audit(small[0], sizes[1]), audit(large[0], sizes[2]))
    ratio = whole.seconds / tenth.seconds
    kilobytes = (large[1] / "receipt.json").stat().st_size / 1000
    row(f"`audit` of {sizes[2]:,} commits, each with a receipt of {kilobytes:.0f} kB",
        f"{whole}, {whole.mebibytes:.0f} MiB", f"{sizes[1]:,} commits {tenth}", f"{ratio:.1f} times",
        "12 at most, under 10 s and 300 MiB", ratio <= 12 and whole.seconds < 10 and whole.mebibytes < 300)
    early, late = bench.race(lambda: record(*tiny), lambda: record(*large))
    ratio = late.seconds / early.seconds
    row(f"`record` after {sizes[2]:,} entries", str(late), f"after {sizes[0]:,} entries {early}", f"{ratio:.2f} times",
        "1.5 at most", ratio <= 1.5)


def installed_size(bench: Bench) -> None:
    ours = bench.paraph.stat().st_size / 1e6
    theirs = sum(path.lstat().st_size for path in bench.bernstein.parent.rglob("*")) / 1e6
    row("Installed size", f"{ours:.1f} MB", f"Bernstein {theirs:.0f} MB", "one file", "under 25 MB", ours < 25)


def main() -> None:
    cases = [three_nodes, thousand_nodes, uneven_sleeps, ten_thousand_nodes, ladder, one_change, eight_agents,
             repeated_work, bernsteins_log, ledger, installed_size]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paraph", type=Path)
    parser.add_argument("bernstein", type=Path, help="the bin directory of its virtual environment")
    parser.add_argument("--only", nargs="+", choices=[case.__name__ for case in cases])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--entries", type=int, default=10_000, help="the size of the large ledger, at least 100")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        os.mkdir(f"{root}/home")
        os.mkdir(f"{root}/tmp")
        bench = Bench(arguments.paraph.resolve(), arguments.bernstein, Path(root), arguments.repeats, arguments.entries)
        bench.call([bench.paraph, "keygen", "key.pem"], bench.root)
        print("| Work | paraph | Peers | Result | Target | Met |\n|---|---|---|---|---|---|")
        for case in cases:
            if not arguments.only or case.__name__ in arguments.only:
                case(bench)


if __name__ == "__main__":
    main()
