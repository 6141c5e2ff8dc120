# A standing goal, every night or on demand, delivered as a pull request. The policy says `default_cli: codex`.
name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      goal:
        description: What is to be done
        required: true

permissions: {}

concurrency:
  group: paraph-nightly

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
      - run: npm install --global @openai/codex@0.177.3 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          goal: ${{ inputs.goal || 'Add tests for one function that has none.' }}
          deliver: pull-request
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
