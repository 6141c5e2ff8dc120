# Agents, gates and keys in three separate jobs. It starts from the default branch, so no pull request can edit it.
# Keep PARAPH_SIGNING_KEY in an environment named `paraph` that only the default branch may use.
name: Strong

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] A pull request's code never runs in the job that can write.
    workflows: [CI]
    types: [completed]
  issue_comment:
    types: [created]
  issues:
    types: [labeled]

permissions: {}

jobs:
  strong:
    if: >-
      github.event.workflow_run.event == 'pull_request' || github.event.label.name == 'paraph' ||
      contains(github.event.comment.body, '/paraph')
    permissions:
      actions: read
      contents: write
      checks: write
      issues: write
      pull-requests: write
    uses: OWNER/paraph/.github/workflows/strong.yml@v0.1.0 # zizmor: ignore[unpinned-uses]
    with:
      install-agents: npm install --global @anthropic-ai/claude-code@2.1.358
      # A result is pushed to its pull request. That of an issue becomes a new pull request.
      deliver: push
    secrets:
      ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      PARAPH_SIGNING_KEY: ${{ secrets.PARAPH_SIGNING_KEY }}
