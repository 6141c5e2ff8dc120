# A pull request adds a manifest under .paraph/tasks/. Agents carry it out, and what passes is pushed to its branch.
name: Task

on:
  pull_request:

permissions: {}

concurrency:
  group: paraph-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-latest
    permissions:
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
          deliver: push
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
