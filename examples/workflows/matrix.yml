# A large task on several machines. The shards and the last job know each other's evidence by the one signing key.
name: Matrix

on:
  pull_request:

permissions: {}

jobs:
  plan:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.paraph.outputs.matrix }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          stage: plan
          max-shards: 4

  shard:
    needs: plan
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          shard: ${{ matrix.shard }}
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

  join:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      checks: write
      pull-requests: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      # A change that conflicts with another shard's goes back to its agent here.
      - run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          resume: paraph-shard-*
          deliver: push
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
