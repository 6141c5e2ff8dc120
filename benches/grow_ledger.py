"""Usage, in a repository: grow_ledger.py RECEIPT KEY COUNT

Adds COUNT commits to the current branch, and starts a ledger with a receipt for each. That many real runs would take
most of an hour, so each receipt is the given one with other ids, chained, sealed and signed afresh. The ledger is written
from docs/ledger-format.md, with no help from paraph.
"""

import base64
import hashlib
import json
import secrets
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from cryptography.hazmat.primitives import serialization  # type: ignore[import-not-found]

LEDGER = "paraph-ledger/0123456789abcdef"


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def import_commits(branch: str, parent: str | None, commits: Iterable[dict[str, bytes]]) -> None:
    """Adds a commit to a branch for each set of files."""
    with subprocess.Popen(["git", "fast-import", "--quiet"], stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        for files in commits:
            start = f"commit {branch}\ncommitter bench <bench@example.com> 1790000000 +0000\ndata 5\nWork\n"
            importer.stdin.write((start + (f"from {parent}\n" if parent else "")).encode())
            parent = None
            for path, content in files.items():
                importer.stdin.write(f"M 100644 inline {path}\ndata {len(content)}\n".encode() + content)
    if importer.returncode != 0:
        sys.exit("git fast-import failed")


class MerkleTree:
    def __init__(self) -> None:
        self.size = 0
        self.subtrees: list[bytes] = []

    def add(self, leaf: bytes) -> None:
        self.subtrees.append(hashlib.sha256(b"\0" + leaf).digest())
        self.size += 1
        while len(self.subtrees) > self.size.bit_count():
            self.subtrees[-2:] = [hashlib.sha256(b"\1" + self.subtrees[-2] + self.subtrees[-1]).digest()]

    def root(self) -> bytes:
        root = self.subtrees[-1]
        for left in reversed(self.subtrees[:-1]):
            root = hashlib.sha256(b"\1" + left + root).digest()
        return root


class Signer:
    """Signs checkpoints, and receipts that are modelled on one real receipt."""

    def __init__(self, receipt: Path, key: Path) -> None:
        self.key = serialization.load_pem_private_key(key.read_bytes(), None)
        self.envelope = json.loads(receipt.read_text())
        self.statement = base64.b64decode(self.envelope["payload"]).decode()
        self.stated = json.loads(self.statement)["predicate"]

    def checkpoint(self, name: str, tree: MerkleTree) -> str:
        body = f"{name}\n{tree.size}\n{encoded(tree.root())}\n"
        key_id = hashlib.sha256(f"{name}\n\1".encode() + self.key.public_key().public_bytes_raw()).digest()[:4]
        return f"{body}\n— {name} {encoded(key_id + self.key.sign(body.encode()))}\n"

    def receipt(self, start: list[str], result: list[str], patch: bytes) -> bytes:
        """Each of `start` and `result` is a commit and its tree."""
        stated, text = self.stated, self.statement
        old = [stated[end][kind] for end in ("start", "result") for kind in ("commit", "tree")]
        old += [stated["run_id"], stated["files"]["changes.patch"]]
        for before, after in zip(old, [*start, *result, secrets.token_hex(6), digest(patch)], strict=True):
            text = text.replace(before, after)
        statement = json.loads(text)
        predicate, tree, previous = statement["predicate"], MerkleTree(), "0" * 64
        for number, line in enumerate(predicate["log"]):
            event = json.loads(line) | {"prev": previous, "mac": secrets.token_hex(32)}
            predicate["log"][number] = line = json.dumps(event, separators=(",", ":"), sort_keys=True)
            tree.add(line.encode())
            previous = digest(line.encode())
        predicate["checkpoint"] = self.checkpoint(f"paraph/{predicate['run_id']}", tree)
        predicate["files"]["checkpoint"] = digest(predicate["checkpoint"].encode())
        predicate["files"]["audit.jsonl"] = digest("".join(line + "\n" for line in predicate["log"]).encode())

        payload, kind = json.dumps(statement, separators=(",", ":")).encode(), self.envelope["payloadType"]
        signature = self.key.sign(f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload)
        signatures = [self.envelope["signatures"][0] | {"sig": encoded(signature)}]
        return json.dumps(self.envelope | {"payload": encoded(payload), "signatures": signatures}).encode()


def entries(signer: Signer, base: str) -> Iterator[dict[str, bytes]]:
    """Gives the files of a ledger's commit for each commit after `base`."""
    log = git("log", "--reverse", "--patch", "--full-index", "--format=%x00%H %T", f"{base}..HEAD")
    start, tree, checkpoint = [base, git("rev-parse", f"{base}:")], MerkleTree(), None
    for number, commit in enumerate(log.split("\0")[1:]):
        ids, text = commit.split("\n\n", 1)
        patch = (text.rstrip("\n") + "\n").encode()
        files = {"receipt.json": signer.receipt(start, ids.split(), patch), f"blobs/{digest(patch)}": patch}
        entry = json.dumps({
            "format": 1, "ledger": LEDGER, "number": number, "time": signer.stated["finished"],
            "content": {"files": {name: digest(content) for name, content in files.items()}, "spent_today_usd": 0},
            "recorder": signer.stated["signer"]["public_key"], "previous": checkpoint,
            "subtrees": [subtree.hex() for subtree in tree.subtrees],
        }).encode()
        tree.add(entry)
        start, checkpoint = ids.split(), signer.checkpoint(LEDGER, tree)
        directory = "entries/" + "/".join(f"{number:08}"[place:place + 2] for place in (0, 2, 4, 6))
        name = digest(digest(files["receipt.json"]).encode())
        yield {
            "checkpoint": checkpoint.encode(),
            f"index/{name[:2]}/{name[2]}/{name[3:]}": f"{number}\n".encode(),
            **{f"{directory}/{name}": content for name, content in (files | {"entry.json": entry}).items()},
        }


def main() -> None:
    signer, count = Signer(Path(sys.argv[1]), Path(sys.argv[2])), int(sys.argv[3])
    base = git("rev-parse", "HEAD")
    changes = ({f"src/{n % 40}/{n // 40 % 25}.txt": f"change {n}\n".encode()} for n in range(count))
    import_commits(git("symbolic-ref", "HEAD"), base, changes)
    import_commits("refs/heads/paraph-ledger", None, entries(signer, base))
    git("gc", "--quiet")


if __name__ == "__main__":
    main()
