# Every pull request gets the gates. Once the secret ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN is set, agents also
# work: on `/paraph …` in a comment or a review, on the label `paraph`, and on a task that a pull request adds.
name: paraph

on: # zizmor: ignore[dangerous-triggers] paraph acts only for people with write permission, and a fork's code gets no secret.
  pull_request:
  merge_group:
  # Each push is gated and recorded, for `paraph audit`. It also saves the caches that pull requests restore.
  push:
    branches: [main, master]
  issues:
    types: [labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]

permissions: {}

jobs:
  run:
    # A fork's job cannot write the required check, so there the job itself takes that name.
    name: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository && 'paraph' || 'run' }}
    if: >-
      contains(fromJSON('["pull_request", "merge_group", "push"]'), github.event_name) ||
      github.event.label.name == 'paraph' ||
      contains(github.event.comment.body, '/paraph') || contains(github.event.review.body, '/paraph')
    runs-on: ubuntu-latest
    permissions:
      actions: read
      checks: write
      contents: write
      issues: write
      pull-requests: write
    env:
      HAS_MODEL_KEY: ${{ secrets.ANTHROPIC_API_KEY != '' || secrets.CLAUDE_CODE_OAUTH_TOKEN != '' }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
        with:
          path: ~/.cache/paraph
          # A pull request changes no cache. It finds its base commit's key, and then nothing is uploaded.
          key: paraph-${{ runner.os }}-${{ runner.arch }}-${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.sha }}
          restore-keys: paraph-${{ runner.os }}-${{ runner.arch }}-
      # Agents need their program. If the policy names another than claude, install that here and pass on its key.
      - if: env.HAS_MODEL_KEY == 'true' && github.event_name != 'push' && github.event_name != 'merge_group'
        run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          ANTHROPIC_BASE_URL: ${{ vars.ANTHROPIC_BASE_URL }}
        with:
          # A result is pushed to its pull request. That of an issue becomes a new pull request.
          deliver: push
          # Each run's receipt is kept on the branch paraph-ledger.
          ledger: true
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
