# Run it with --goal. For a pull request, write the goal in place of each {goal}.
name: hotfix
description: Pin a bug with a test, then mend it with the smallest change.
nodes:
  - id: reproduce
    agent: qa
    produces: change
    defer_gates: true # the test is red until the next node is done
    prompt: |
      Write one test that fails because of this bug. Do not mend the bug.
      {goal}
  - id: mend
    depends_on: [reproduce]
    agent: backend
    max_attempts: 3
    needs_test: true # a test must fail before the mend, and pass after it
    prompt: |
      Mend the cause of this bug with the smallest change that makes its new test pass. Tidy nothing else.
      {goal}
