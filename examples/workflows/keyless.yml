# No key to keep: paraph signs with a one-time key, and this workflow's identity signs the receipt's digest.
# With both artifacts downloaded, anyone can check that offline:
#   paraph verify evidence.zip --bundle attestation.json --issuer https://token.actions.githubusercontent.com \
#     --identity https://github.com/YOU/PROJECT/.github/workflows/keyless.yml@refs/heads/main
name: Keyless

on:
  push:
    branches: [main]

permissions: {}

jobs:
  # This job runs the repository's code, so it must never be given `id-token: write`.
  gates:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      checks: write
    outputs:
      digest: ${{ steps.paraph.outputs.receipt-digest }}
      run: ${{ steps.paraph.outputs.run-id }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]

  # This job runs no agent and none of the repository's code. It also signs the receipt of a run that failed.
  attest:
    needs: gates
    if: ${{ !cancelled() && needs.gates.outputs.digest != '' }}
    runs-on: ubuntu-latest
    permissions:
      id-token: write
      attestations: write
    steps:
      - id: attest
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: receipt.json
          subject-digest: sha256:${{ needs.gates.outputs.digest }}
          predicate-type: urn:paraph:receipt:v1
          predicate: '{"run_id": ${{ toJSON(needs.gates.outputs.run) }}}'
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: paraph-bundle-${{ needs.gates.outputs.run }}
          path: ${{ steps.attest.outputs.bundle-path }}
