"""Usage: compare.py PARAPH LLAMA_SERVER MODEL

Runs paraph once for each API of a llama.cpp server, streamed and not, and compares its token counts with the server's.
The server's counts come from its metrics and its tokenizer, and not from the responses that paraph reads.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

# This runs in a network namespace of its own, where every port is free.
PORT = 8080
ORIGIN = f"http://127.0.0.1:{PORT}"
KEY = "dummy-server-key-0123456789"
PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]
MANIFEST = {"name": "meter", "nodes": [{"id": "ask", "agent": "analyst", "prompt": "Ask.", "max_attempts": 1}]}
# The agent makes this many requests.
REQUESTS = 2
SECONDS_TO_START = 120


class Tokens(NamedTuple):
    input: int
    cached: int
    output: int


def ask_server(path: str, body: dict[str, Any] | None = None) -> str:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(ORIGIN + path, data, {"authorization": f"Bearer {KEY}"})
    with urllib.request.urlopen(request) as response:
        return str(response.read().decode())


def wait_for_server(server: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + SECONDS_TO_START
    while server.poll() is None and time.monotonic() < deadline:
        try:
            ask_server("/health")
            return
        except OSError:
            time.sleep(0.2)
    sys.exit(f"llama-server did not start:\n{log.read_text()}")


def processed_so_far() -> tuple[int, int]:
    """Reads how many tokens the server has processed that were not in its cache, and how many it has written."""
    metrics = dict(line.split() for line in ask_server("/metrics").splitlines() if not line.startswith("#"))
    return int(metrics["llamacpp:prompt_tokens_total"]), int(metrics["llamacpp:tokens_predicted_total"])


def prompt_length(messages: list[dict[str, str]]) -> int:
    prompt = json.loads(ask_server("/apply-template", {"messages": messages}))["prompt"]
    return len(json.loads(ask_server("/tokenize", {"content": prompt, "add_special": True}))["tokens"])


def run_paraph(paraph: Path, root: Path, path: str, body: dict[str, Any]) -> tuple[Tokens, float | None]:
    """Has an agent send the request from a new project, and returns the tokens and the cost that paraph records."""
    project = root / "project"
    (project / ".paraph").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("agent.py"), project)
    cli = {"command": shlex.join(["python3", "agent.py", path, json.dumps(body)])}
    if path.endswith("/messages"):
        cli |= {"api": "anthropic", "base_url": ORIGIN}
    else:
        cli |= {"api": "openai", "base_url": f"{ORIGIN}/v1"}
    prices = {"smol": {"input": 100, "cache_read": 1, "output": 1000}}
    policy = {"default_cli": "asker", "clis": {"asker": cli}, "prices": prices}
    (project / ".paraph/policy.yaml").write_text(json.dumps(policy))
    (project / "job.json").write_text(json.dumps(MANIFEST))
    identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-q", "-m", "Start"]):
        subprocess.run(["git", *identity, *arguments], cwd=project, check=True)

    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": search_path, "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    command = [str(paraph), "run", "job.json", "--trust", "--json", "--out", str(root / "evidence")]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"paraph failed on {path}:\n{done.stderr}")
    events = map(json.loads, (root / "evidence/audit.jsonl").read_text().splitlines())
    usage = next(event["usage"] for event in events if event["event"] == "agent_called")
    tokens = Tokens(usage["input_tokens"], usage["cache_read_tokens"], usage["output_tokens"])
    return tokens, json.loads(done.stdout)["cost_usd"]


def agrees(paraph: Path, root: Path, path: str, streams: bool) -> bool:
    form = "streamed" if streams else "whole"
    messages = [{"role": "user", "content": f"This is the {form} test of {path}. What is the capital of France?"}]
    if path.endswith("/responses"):
        body = {"input": messages, "max_output_tokens": 24}
    else:
        body = {"messages": messages, "max_tokens": 24}

    input_before, output_before = processed_so_far()
    counted, cost = run_paraph(paraph, root, path, {"model": "smol", "stream": streams, "temperature": 0, **body})
    input_after, output_after = processed_so_far()

    processed = input_after - input_before
    true = Tokens(processed, REQUESTS * prompt_length(messages) - processed, output_after - output_before)
    true_cost = (100 * true.input + true.cached + 1000 * true.output) / 1e6
    is_right = (counted, cost) == (true, true_cost) and min(true) > 0
    print(f"{'ok   ' if is_right else 'WRONG'} {path}, {form}: paraph {counted} ${cost}, server {true} ${true_cost}")
    return is_right


def main(paraph: str, llama_server: str, model: str) -> None:
    command = [llama_server, "--model", model, "--alias", "smol", "--api-key", KEY, "--metrics", "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(PORT), "--threads", "1", "--parallel", "1", "--ctx-size", "2048"]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "server.log")
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
            try:
                wait_for_server(server, log)
                cases = [(path, streams) for path in PATHS for streams in (False, True)]
                binary = Path(paraph).resolve()
                results = [agrees(binary, Path(scratch, str(number)), *case) for number, case in enumerate(cases)]
            finally:
                server.terminate()
    if not all(results):
        sys.exit("paraph's totals differ from the server's")


if __name__ == "__main__":
    main(*sys.argv[1:])
