name: docs
description: Find where the documentation and the code disagree, and correct the documentation.
nodes:
  - id: audit
    agent: analyst
    prompt: Compare the README and the docs with the code. List what is wrong, outdated or missing.
  - id: correct
    depends_on: [audit]
    agent: docs
    files: ["**/*.md", "**/*.rst", docs]
    prompt: Correct what the audit found. Leave what is right as it is.
