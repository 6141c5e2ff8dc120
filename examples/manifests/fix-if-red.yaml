# Calls an agent only when the tests fail, and shows it their output.
name: fix-if-red
nodes:
  - id: test
    command: pytest -q
    allow_failure: true
  - id: fix
    depends_on: [test]
    run_if: failure
    agent: ci-fixer
    best_of: 2
    prompt: Make the failing tests pass by mending the code that they test.
