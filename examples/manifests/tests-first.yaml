# Tests, then code, then a formatter. The tests land only together with code that passes them.
name: tests-first
nodes:
  - id: tests
    agent: qa
    produces: change
    defer_gates: true
    files: [tests]
    prompt: Write tests for slugify(title) in text.py. It gives lower-case ASCII words joined by hyphens.
  - id: code
    depends_on: [tests]
    agent: backend
    files: [text.py]
    cli: [codex, claude] # the second attempt goes to the second program
    prompt: Write slugify(title) so that its tests pass.
    done_when: python3 -c 'from text import slugify'
  - id: format
    depends_on: [code]
    command: ruff format .
    produces: change
