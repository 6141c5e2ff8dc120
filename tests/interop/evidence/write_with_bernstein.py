"""Has Bernstein's own library write a receipt of each kind, and an audit log of three days, into ./.sdd.

Usage: write_with_bernstein.py SIGNING_KEY EVENTS_A_DAY
"""

import sys
from pathlib import Path

from bernstein.core.lineage.spine import LineageSpine
from bernstein.core.replay.journal import EventJournal
from bernstein.core.replay.run_receipt import build_run_receipt
from bernstein.core.security.audit import AuditLog, load_or_create_audit_key
from bernstein.core.security.key_custody import FileBasedKMSAdapter

AWKWARD = {"text": 'é 问 😀 \x7f \x01 "\\/', "😀": 1, "\uffff": 2, "floats": [1e-05, 2.0, 1e16, -0.0], "hmac": "inner"}
sdd, key, signer = Path(".sdd").resolve(), load_or_create_audit_key(), FileBasedKMSAdapter(Path(sys.argv[1]))

for day in ["2020-01-01", "2020-01-02", None]:
    log = AuditLog(sdd / "audit", key)
    for number in range(int(sys.argv[2])):
        log.log("task.created", "tester", "task", str(number), AWKWARD)
    if day:
        max((sdd / "audit").glob("*.jsonl")).rename(sdd / "audit" / f"{day}.jsonl")

window = {"include_audit_range": True, "audit_hmac_key": key, "audit_since": "2000-01-01", "audit_until": "2999-01-01"}
for run, profile, more in [("plain", "py-json-v1", {}), ("ranged", "py-json-v1", window), ("jcs", "jcs-v2", {})]:
    journal = EventJournal(run, sdd, hash_profile=profile)
    journal.record("run_started", details=AWKWARD)
    for model in ["zeta", "alpha", "zeta"]:
        journal.record("agent_spawned", endpoint_adapter_name="mock", endpoint_model=model)
    journal.record("loaded_extension_set", extensions=[{"name": "é", "kind": "skill"}])
    spine = LineageSpine(sdd / "lineage", run_id=run, hmac_key=key, hash_profile=profile)
    for baggage in [None, "a=b"]:
        spine.record(artifact_path="docs/问.md", content=b"x", actor="a", step_id="s", model="m", timestamp=2**62 + 1 if run != "jcs" else 1, baggage=baggage)
    build_run_receipt(run, sdd, signer, hash_profile=profile, **more)
