# Beside task.yml: someone with write permission takes a refused patch by commenting `/paraph waive NODE DIGEST`.
name: Waive

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] paraph acts only for people with write permission.
    types: [created]

permissions: {}

jobs:
  run:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/paraph waive')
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
      # The waived node's agent is not called again, but the nodes that it blocked are still to run.
      - run: npm install --global @anthropic-ai/claude-code@2.1.358 # zizmor: ignore[adhoc-packages]
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          deliver: push
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
