# Run it with --goal. For a pull request, write the goal in place of each {goal}.
name: refactor
description: Pin today's behaviour with tests, then change the structure under them.
nodes:
  - id: pin
    agent: qa
    prompt: |
      This refactoring is about to happen. Add tests for any behaviour that it could change and that no test covers.
      If there is none, change nothing and say so.
      {goal}
  - id: restructure
    depends_on: [pin]
    agent: backend
    max_attempts: 3
    fresh_context: true # half a refactoring is a bad place to start
    prompt: |
      Do this refactoring. Behaviour stays exactly as it is, and so do the tests' assertions.
      {goal}
