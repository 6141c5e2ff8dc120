name: paraph

on:
  pull_request:
  merge_group:

permissions: {}

jobs:
  run:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      checks: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      # Agents run only when a pull request adds a manifest under .paraph/tasks. For those, install the
      # policy's agent program here, and give the next step its key.
      # - run: npm install --global @anthropic-ai/claude-code@2.1.358
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
