name: paraph

on:
  pull_request:
  merge_group:
  # A pull request can restore only the caches that its base branch saved, so the gates also run there.
  push:
    branches: [main, master]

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
      - uses: actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
        with:
          path: ~/.cache/paraph
          # A pull request changes no cache. It finds its base commit's key, and then nothing is uploaded.
          key: paraph-${{ runner.os }}-${{ runner.arch }}-${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.sha }}
          restore-keys: paraph-${{ runner.os }}-${{ runner.arch }}-
      # Agents run only when a pull request adds a manifest under .paraph/tasks. For those, install the
      # policy's agent program here, and give the next step its key.
      # - run: npm install --global @anthropic-ai/claude-code@2.1.358
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
