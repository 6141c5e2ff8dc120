# The manifest's node `ship` is `interactive`. The first job stops there; the second starts once a required reviewer
# of the environment `production` agrees, and takes over the finished work.
name: Approval

on:
  pull_request:

permissions: {}

jobs:
  prepare:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      checks: write
    outputs:
      status: ${{ steps.paraph.outputs.status }}
      artifact: ${{ steps.paraph.outputs.artifact-name }}
      digest: ${{ steps.paraph.outputs.receipt-digest }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        # Waiting is exit code 3. Meanwhile the check `paraph` holds the merge.
        continue-on-error: true
        with:
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - name: Fail for any reason but waiting
        if: steps.paraph.outcome == 'failure' && steps.paraph.outputs.status != 'waiting'
        run: exit 1

  approved:
    needs: prepare
    if: needs.prepare.outputs.status == 'waiting'
    runs-on: ubuntu-latest
    environment: production
    permissions:
      actions: read
      contents: write
      checks: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          resume: ${{ needs.prepare.outputs.artifact }}
          resume-digest: ${{ needs.prepare.outputs.digest }}
          approve: ship
          deliver: push
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
