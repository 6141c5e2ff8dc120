# Run it with --goal "serde to 1.0.230". For a pull request, write that in place of each {goal}.
name: dependency-bump
description: Find what an upgrade affects, then do it.
nodes:
  - id: survey
    agent: analyst
    prompt: |
      List where the project uses this dependency, and which of those uses the upgrade could break.
      {goal}
  - id: upgrade
    depends_on: [survey]
    agent: backend
    max_attempts: 3
    prompt: |
      Do this upgrade with the project's package manager, so that the lock file follows, and adapt the code to it.
      Upgrade nothing else.
      {goal}
