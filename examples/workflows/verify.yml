# A second job believes the receipt and a pinned public key, not the first job. No agent runs, so none is installed.
name: Verify

on:
  push:
    branches: [main]

permissions: {}

jobs:
  gates:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      checks: write
    outputs:
      artifact: ${{ steps.paraph.outputs.artifact-name }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}

  verify:
    needs: gates
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          name: ${{ needs.gates.outputs.artifact }}
          path: evidence
      - name: Install paraph
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download v0.1.0 --repo OWNER/paraph --pattern paraph-x86_64-unknown-linux-musl --output paraph
          gh attestation verify paraph --repo OWNER/paraph
          chmod +x paraph
      - name: Verify the receipt
        env:
          PUBLIC_KEY: ${{ vars.PARAPH_PUBLIC_KEY }}
        run: ./paraph verify evidence --public-key "$PUBLIC_KEY" --repository "$GITHUB_REPOSITORY" --commit "$GITHUB_SHA"
