# Each week, shows that every commit since the tag `audited-from` has a receipt in the ledger. It holds no secret.
name: Audit

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  audit:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          # This fetches all commits, and every branch, so also the ledger.
          fetch-depth: 0
          persist-credentials: false
      - name: Install paraph
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download v0.1.0 --repo OWNER/paraph --pattern paraph-x86_64-unknown-linux-musl --output paraph
          gh attestation verify paraph --repo OWNER/paraph
          chmod +x paraph
      - name: Audit
        env:
          # The key comes from the repository's settings, since the commits under audit could have changed a file.
          PUBLIC_KEY: ${{ vars.PARAPH_PUBLIC_KEY }}
          # A checkpoint from an earlier audit's page, if you have set one. It shows a ledger that was rolled back.
          CHECKPOINT: ${{ vars.PARAPH_CHECKPOINT }}
        run: |
          since=()
          if [ -n "$CHECKPOINT" ]; then
            echo "$CHECKPOINT" > checkpoint
            since=(--since checkpoint)
          fi
          ./paraph audit audited-from..HEAD --public-key "$PUBLIC_KEY" "${since[@]}" --html audit.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: audit
          path: audit.html
