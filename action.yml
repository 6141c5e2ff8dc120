name: paraph
description: Runs coding agents in git worktrees, lands only what passes your gates, and signs a receipt
branding:
  icon: feather
  color: purple

inputs:
  manifest:
    description: A standing manifest, by path or by its name in .paraph/tasks. By default, the task that the pull request adds or changes
    default: ""
  goal:
    description: Fills {goal} in prompts. With no manifest, the manager role writes one for it
    default: ""
  agent:
    description: A role, such as backend. A goal then runs as that one agent, with no planner
    default: ""
  trigger-label:
    description: The label that asks for an issue to be resolved
    default: paraph
  working-directory:
    description: The project's directory, if it is one part of a monorepo
    default: ""
  github-token:
    description: For fetching, checks, the comment and delivery. No agent or gate gets it
    default: ${{ github.token }}
  signing-key:
    description: An Ed25519 private key in PKCS#8 PEM, from `paraph keygen`. By default, a one-time key
    default: ""
  audit-key:
    description: The key of the log's HMAC chain. By default, derived from the signing key
    default: ""
  deliver:
    description: What becomes of a passed result; one of none, branch, pull-request, push
    default: none
  title:
    description: The title of a pull request. {title} stands for the one that paraph would choose
    default: ""
  draft:
    description: Whether a new pull request is a draft
    default: "false"
  labels:
    description: Labels for a new pull request, separated by commas
    default: ""
  reviewers:
    description: People, and teams as ORGANISATION/TEAM, who are asked to review a new pull request
    default: ""
  sign-commits:
    description: Whether GitHub is always to sign the delivered commits. Otherwise it does where a rule demands that
    default: "false"
  comment:
    description: Whether to reply to requests, and to comment on pull requests
    default: "true"
  stage:
    description: This job's part; one of all, plan, fetch, run, recheck, publish
    default: all
  fetched:
    description: The output `fetched` of a job with the stage `fetch`
    default: ""
  max-shards:
    description: For the stage `plan`, the most jobs in the matrix
    default: "8"
  shard:
    description: Do only this part of the agents and changes, as K/N
    default: ""
  resume:
    description: Evidence to take finished work from, one a line; a path, or a name or pattern of this workflow run's artifacts
    default: ""
  resume-digest:
    description: The `receipt-digest` of resumed evidence that another key signed
    default: ""
  approve:
    description: The interactive nodes that this job approves
    default: ""
  ledger:
    description: Whether to add the run to the branch paraph-ledger. The job then needs write access to the contents
    default: "false"
  binary:
    description: The path of a paraph binary. By default, the release that matches this action's ref, or else a build of its source
    default: ""

outputs:
  status:
    description: The run's status (passed, failed, interrupted, waiting, partial), or why there was no run (planned, fetched, skipped, error)
  answer:
    description: What the agents answered or, for a change, said of it
  run-id:
    description: The run's id
  evidence:
    description: The evidence directory on the runner
  receipt:
    description: The path of receipt.json
  receipt-digest:
    description: The SHA-256 of receipt.json, in hex
  result-commit:
    description: The last commit of the result, as it was delivered; empty when nothing landed
  artifact-name:
    description: The name of the evidence's artifact
  artifact-url:
    description: The address of the evidence's artifact
  ledger-entry:
    description: The number of the run's entry in the ledger; empty when it was not recorded
  pull-request-url:
    description: The pull request that delivery opened or updated
  cost-usd:
    description: What the agents cost, resumed runs included; empty when unknown
  fetched:
    description: From the stage `fetch`, the artifact that holds what it read
  matrix:
    description: From the stage `plan`, JSON for `strategy.matrix`

runs:
  using: node24
  main: action/main.js
  post: action/post.js
