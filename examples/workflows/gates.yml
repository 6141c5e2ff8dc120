# The policy's gates on every pull request, with check runs and a signed receipt. No agent runs, so none is installed.
name: Gates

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
      - uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
