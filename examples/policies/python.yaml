# A Python project with old lint to live with, two agent programs, and a reviewer.
setup: python3 -m venv .venv && .venv/bin/pip install --quiet -e . pytest ruff mypy
gates:
  lint:
    command: .venv/bin/ruff check --output-format sarif --output-file lint.sarif
    sarif: lint.sarif
    only_new_failures: true
  types:
    command: .venv/bin/mypy .
  tests:
    command: .venv/bin/pytest --junitxml=report.xml
    junit: report.xml
    retries: 1
    may_drop: [tests/test_legacy_*]
protect: [pyproject.toml, "**/conftest.py"]
default_cli: claude
roles:
  backend: {prompt: Keep functions small.}
review: {cli: codex}
limits: {parallel: 4, budget_usd: 2}
