# It changes nothing. The report is the output of `verdict`: paraph show --log verdict
name: security-review
description: Three reviews at once, then one ranked report.
nodes:
  - id: input
    agent: security
    prompt: Follow untrusted input through the code. Look for injection, path traversal and unsafe parsing.
  - id: access
    agent: security
    prompt: Review authentication, authorisation, and how secrets are stored and logged.
  - id: supply-chain
    agent: security
    prompt: Review the dependencies, build scripts and CI workflows.
  - id: verdict
    depends_on: [input, access, supply-chain]
    agent: reviewer
    prompt: Check each reported finding against the code. Drop those that do not hold, and rank the rest by harm.
