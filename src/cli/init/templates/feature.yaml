# Run it with --goal. For a pull request, write the goal in place of each {goal}.
name: feature
description: Design a feature, write its tests first, then the code, then the docs.
nodes:
  - id: design
    agent: architect
    prompt: |
      Say how this feature fits the code as it is: the files to touch, the interface, and the cases to test.
      {goal}
  - id: tests
    depends_on: [design]
    agent: qa
    produces: change
    defer_gates: true # they are red until the next node is done
    prompt: |
      Write tests for this feature, following the design. Do not write the feature.
      {goal}
  - id: code
    depends_on: [design, tests]
    agent: backend
    produces: change
    max_attempts: 3
    prompt: |
      Write this feature so that its new tests pass.
      {goal}
  - id: docs
    depends_on: [code]
    agent: docs
    allow_failure: true # there may be nothing to say
    max_attempts: 1
    files: ["**/*.md", docs]
    prompt: |
      Bring the documentation up to date with this feature.
      {goal}
