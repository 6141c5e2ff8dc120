# When the workflow named CI fails on a branch of this repository, an agent proposes a fix as a pull request.
name: Fix CI

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] The condition below keeps forks out.
    workflows: [CI]
    types: [completed]

permissions: {}

concurrency:
  group: paraph-fix-${{ github.event.workflow_run.head_branch }}

jobs:
  fix:
    if: >-
      github.event.workflow_run.conclusion == 'failure' &&
      github.event.workflow_run.head_repository.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
      checks: write
      pull-requests: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          agent: ci-fixer
          goal: CI has failed. Find the cause and fix it, without weakening any test.
          deliver: pull-request
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
