#!/usr/bin/env python3
"""Fills a directory for each fuzz target with first inputs, which it makes from the project's fixtures and examples."""

import base64
import hashlib
import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures"


def files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def yaml_in_manual() -> Iterator[bytes]:
    for page in files("docs/*.md"):
        yield from re.findall(rb"(?ms)^```(?:yaml|markdown)\n(.*?)^```", page)


def receipts() -> list[bytes]:
    return files("tests/fixtures/format-1/*.json", "tests/fixtures/format-1/passed/receipt.json")


def statements() -> list[bytes]:
    return [base64.b64decode(json.loads(receipt)["payload"]) for receipt in receipts()]


def logs() -> list[bytes]:
    return ["\n".join(json.loads(statement)["predicate"]["log"]).encode() for statement in statements()]


def zipped(directory: Path, compression: int) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for path in sorted(directory.rglob("*")):
            archive.write(path, path.relative_to(directory))
    return content.getvalue()


def zips() -> list[bytes]:
    directories = [FIXTURES / "format-1/passed", FIXTURES / "bernstein/audit"]
    return [zipped(directory, how) for directory in directories for how in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)]


def ledger() -> bytes:
    """A cosignature, the checkpoint and then each entry, with a NUL between them."""
    with tempfile.TemporaryDirectory() as clone:
        bundle = FIXTURES / "ledger-1/shop.bundle"
        subprocess.run(["git", "clone", "--quiet", "--branch", "paraph-ledger", bundle, clone], check=True)
        paths = [next(Path(clone).glob("witnesses/*")), Path(clone, "checkpoint"), *sorted(Path(clone).rglob("entry.json"))]
        return b"\0".join(path.read_bytes() for path in paths)


def main() -> None:
    seeds = {
        "manifest": [*files("examples/manifests/*"), *yaml_in_manual()],
        "policy": [*files("examples/policies/*"), *yaml_in_manual()],
        "reports": files("tests/fixtures/reports/*", "fuzz/seeds/reports/*"),
        "log": logs(),
        "evidence": [*receipts(), *statements(), *zips(), *files("tests/fixtures/bernstein/run-receipt.json")],
        "ledger": [ledger()],
        "timestamp": files("tests/fixtures/format-1/passed/attestations/*.tsr"),
        "streams": files("tests/fixtures/transcripts/*", "fuzz/seeds/streams/*"),
    }
    for target, inputs in seeds.items():
        directory = Path(sys.argv[1], target)
        directory.mkdir(parents=True, exist_ok=True)
        for content in inputs:
            (directory / hashlib.sha256(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    main()
