"""A second verifier of format 1, which follows steps 1 to 6 of docs/evidence-format.md and shares no code with paraph.

Usage: second_verifier.py EVIDENCE PUBLIC_KEY. It prints the run's status, or fails with the rule that is broken.
"""

import base64
import hashlib
import json
import sys
from datetime import datetime
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_public_key


def sha(data):
    return hashlib.sha256(data).digest()


def root(leaves):
    if len(leaves) == 1:
        return sha(b"\0" + leaves[0])
    left = 1 << ((len(leaves) - 1).bit_length() - 1)
    return sha(b"\1" + root(leaves[:left]) + root(leaves[left:]))


def open_receipt(directory, key):
    envelope = json.loads((directory / "receipt.json").read_bytes())
    [signature] = envelope["signatures"]
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    key.verify(base64.b64decode(signature["sig"]), b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload))
    statement = json.loads(payload)
    wire = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + key.public_bytes_raw()
    assert signature["keyid"] == "SHA256:" + base64.b64encode(sha(wire)).decode().rstrip("=")
    assert load_pem_public_key(statement["predicate"]["signer"]["public_key"].encode()) == key
    assert (kind, statement["_type"]) == (b"application/vnd.in-toto+json", "https://in-toto.io/Statement/v1")
    assert (statement["predicateType"], statement["predicate"]["format"]) == ("urn:paraph:receipt:v1", 1)
    return statement


def check_log_and_files(directory, claims, key):
    lines, previous = [line.encode() for line in claims["log"]], "0" * 64
    for seq, line in enumerate(lines):
        event = json.loads(line)
        assert (event["seq"], event["prev"]) == (seq, previous) and b"\n" not in line
        previous = sha(line).hex()

    name = f"paraph/{claims['run_id']}"
    body = f"{name}\n{len(lines)}\n{base64.b64encode(root(lines)).decode()}\n"
    signed = base64.b64decode(claims["checkpoint"].removeprefix(f"{body}\n— {name} ").removesuffix("\n"), validate=True)
    assert signed[:4] == sha(f"{name}\n\1".encode() + key.public_bytes_raw())[:4]
    key.verify(signed[4:], body.encode())
    assert claims["files"]["audit.jsonl"] == sha(b"".join(line + b"\n" for line in lines)).hex()
    assert claims["files"]["checkpoint"] == sha(claims["checkpoint"].encode()).hex()

    found = {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    found = {name: data for name, data in found.items() if name != "receipt.json" and not name.startswith("attestations/")}
    assert {name: sha(data).hex() for name, data in found.items()} == claims["files"]
    assert sum(map(len, found.values())) == claims["bytes"]


def strings_at(value, path):
    if not path:
        return [value] if isinstance(value, str) else []
    if path[0] == "*":
        children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    else:
        children = [value.get(path[0])] if isinstance(value, dict) else []
    return [found for child in children for found in strings_at(child, path[1:])]


BLOBS = "manifest policy.digest prompt stdout stderr output diff.patch comments patch patches.* files.* gates.*.logs.* gates.*.reports.*"


def audit(statement):
    claims = statement["predicate"]
    events = [json.loads(line) for line in claims["log"]]
    start, plan = events[0], {}
    assert [event["event"] == "run_started" for event in events] == [True] + [False] * (len(events) - 1)
    for node in start["plan"]["nodes"]:
        assert node["id"] not in plan and set(node["depends_on"]) <= set(plan)
        plan[node["id"]] = node
    ended, working, accepted, approved, passed, result, landed, status = {}, set(), {}, {}, set(), None, None, None

    def passes(round):
        def holds(gate):
            tests = gate["tests"]
            counted = not tests or (tests["failed"] <= gate["tolerated"] and tests["skipped"] < tests["total"])
            return gate["status"] == "passed" and gate["lost"]["count"] == 0 and counted

        names = [gate["gate"] for gate in round["gates"]] if round else []
        return names and names == start["gates"] and all(map(holds, round["gates"]))

    def fails_the_run(id):
        return ended[id] == "failed" and not plan[id]["allow_failure"]

    def may_begin(id):
        needs = plan[id]["depends_on"]
        assert id not in ended and id not in working and all(need in ended for need in needs)
        clear = all(ended[need] in ("succeeded", "skipped", "failed") and not fails_the_run(need) for need in needs)
        assert clear or plan[id]["run_if"] != "success"

    def changes():
        return {id for id in ended if ended[id] == "succeeded" and accepted[id]}

    def final_tree():
        return (landed or start["start"])["tree"]

    def verdict(said):
        ends = set(ended.values())
        gated = not start["gates"] or (passes(result) and result["tree"] == final_tree())
        rows = [
            ("interrupted", said == "interrupted" or "cancelled" in ends),
            ("failed", any(map(fails_the_run, plan))),
            ("waiting", "waiting" in ends),
            ("partial", start["shard"]),
            ("passed", set(landed["nodes"] if landed else []) == changes() and "blocked" not in ends and gated),
        ]
        return next((word for word, applies in rows if applies), "failed")

    for event in events:
        name, id = event["event"], event.get("node")
        assert status is None or name == "sealed_late"
        for digest in (found for place in BLOBS.split() for found in strings_at(event, place.split("."))):
            assert claims["files"][f"blobs/{digest}"] == digest
        if name == "condition_asked":
            may_begin(id)
        elif name == "approval_answered":
            approved[id] = event["tree"] if event["by"] is not None else None
        elif name == "attempt_started":
            may_begin(id)
            assert not plan[id]["interactive"] or approved.get(id) == event["input"] or event["inherited"]
            working.add(id)
            accepted.pop(id, None)
        elif name == "attempt_finished":
            working.remove(id)
            assert event["tree"] is None or event["tree"] in passed or plan[id]["defer_gates"]
            if event["failure"] is None:
                accepted[id] = event["tree"]
        elif name == "sent_back":
            for id in event["reopened"]:
                ended.pop(id, None)
                accepted.pop(id, None)
        elif name == "node_ended":
            end, node = event["status"], plan[id]
            assert id not in ended and end in "succeeded failed skipped blocked cancelled waiting".split()
            assert end == "cancelled" or (end == "succeeded") == (id in accepted)
            assert end != "skipped" or (id not in working and (node["when"] or node["run_if"] == "failure" or start["shard"]))
            ended[id] = end
        elif name == "round_finished":
            passed |= {event["tree"]} if passes(event) else set()
            result = event if event["round"] == "result" else result
        elif name == "landed":
            assert not landed and passes(result) and result["tree"] == event["tree"] and set(event["nodes"]) <= changes()
            landed = event
        elif name in ("run_finished", "sealed_late"):
            status = event.get("status", "interrupted")
            assert set(ended) == set(plan) and status == verdict(status)

    def pick(value, names):
        return value and [value[name] for name in names.split()]

    patch = landed["patch"] if landed else sha(b"").hex()
    copied, of_a_gate = "run_id identity start manifest policy isolation", "gate status proof tests"
    assert pick(claims, copied) == pick(start, copied)
    assert pick(claims, "name spec_digest") == pick(start["plan"], "name spec_digest")
    assert datetime.fromisoformat(claims["started"]) == datetime.fromisoformat(start["time"])
    assert status and (claims["status"], claims["checked"]) == (status, bool(start["gates"]))
    assert pick(claims["result"], "commit tree branch") == pick(landed, "commit tree branch")
    assert [pick(gate, of_a_gate) for gate in claims["gates"]] == [pick(gate, of_a_gate) for gate in (result or {"gates": []})["gates"]]
    assert {node["id"]: node["status"] for node in claims["nodes"]} == ended and claims["files"]["changes.patch"] == patch
    assert statement["subject"] == [
        {"name": "changes.patch", "digest": {"sha256": patch}},
        {"name": "result", "digest": {"gitTree": final_tree()}},
    ]
    return status


directory, key = Path(sys.argv[1]), load_pem_public_key(Path(sys.argv[2]).read_bytes())
statement = open_receipt(directory, key)
check_log_and_files(directory, statement["predicate"], key)
print(audit(statement))
