# A reusable workflow that keeps agents, gates and keys on three machines. Call it from an event of the default branch:
# workflow_run, issue_comment or workflow_dispatch.
name: paraph in separate jobs

on:
  workflow_call:
    inputs:
      manifest:
        description: As the action's input
        type: string
        default: ""
      goal:
        description: As the action's input
        type: string
        default: ""
      working-directory:
        description: As the action's input
        type: string
        default: ""
      deliver:
        description: As the action's input
        type: string
        default: none
      install-tools:
        description: Shell text that installs what the gates need
        type: string
        default: ""
      install-agents:
        description: Shell text that installs the agent programs
        type: string
        default: ""
      environment:
        description: The environment that holds the signing key
        type: string
        default: paraph
      runs-on:
        description: The runners' label. Each job needs a fresh machine
        type: string
        default: ubuntu-latest
    secrets:
      PARAPH_SIGNING_KEY:
        required: false
      ANTHROPIC_API_KEY:
        required: false
      CLAUDE_CODE_OAUTH_TOKEN:
        required: false
      OPENAI_API_KEY:
        required: false
      GEMINI_API_KEY:
        required: false
    outputs:
      status:
        value: ${{ jobs.publish.outputs.status }}
      artifact-name:
        value: ${{ jobs.publish.outputs.artifact }}
      receipt-digest:
        value: ${{ jobs.publish.outputs.digest }}

jobs:
  # Only for `/paraph waive`, which needs `actions: read`. This job has the caller's own permissions, since asking for
  # one that the caller does not grant would stop the whole workflow. It runs none of the repository's code.
  fetch: # zizmor: ignore[excessive-permissions]
    if: startsWith(github.event.comment.body, '/paraph waive')
    runs-on: ${{ inputs.runs-on }}
    outputs:
      artifact: ${{ steps.paraph.outputs.artifact-name }}
      digest: ${{ steps.paraph.outputs.receipt-digest }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          stage: fetch
          working-directory: ${{ inputs.working-directory }}

  # Holds the model's key only.
  run:
    needs: fetch
    if: ${{ !cancelled() && needs.fetch.result != 'failure' }}
    runs-on: ${{ inputs.runs-on }}
    permissions:
      contents: read
      pull-requests: read
    outputs:
      status: ${{ steps.paraph.outputs.status }}
      artifact: ${{ steps.paraph.outputs.artifact-name }}
      digest: ${{ steps.paraph.outputs.receipt-digest }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Install tools and agents
        env:
          TOOLS: ${{ inputs.install-tools }}
          AGENTS: ${{ inputs.install-agents }}
        run: |
          bash -ec "$TOOLS"
          bash -ec "$AGENTS"
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          stage: run
          resume: ${{ needs.fetch.result == 'success' && needs.fetch.outputs.artifact || '' }}
          resume-digest: ${{ needs.fetch.result == 'success' && needs.fetch.outputs.digest || '' }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          working-directory: ${{ inputs.working-directory }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}

  # Holds no secret. It takes only the patches from `run`, and judges them afresh.
  recheck:
    needs: run
    if: ${{ !cancelled() && needs.run.outputs.digest != '' }}
    runs-on: ${{ inputs.runs-on }}
    permissions:
      contents: read
      pull-requests: read
    outputs:
      artifact: ${{ steps.paraph.outputs.artifact-name }}
      digest: ${{ steps.paraph.outputs.receipt-digest }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Install tools
        env:
          TOOLS: ${{ inputs.install-tools }}
        run: bash -ec "$TOOLS"
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          stage: recheck
          resume: ${{ needs.run.outputs.artifact }}
          resume-digest: ${{ needs.run.outputs.digest }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          working-directory: ${{ inputs.working-directory }}

  # Holds the signing key and the write token, and runs none of the repository's code.
  publish:
    needs: [run, recheck]
    if: ${{ !cancelled() && needs.run.outputs.status != 'skipped' }}
    runs-on: ${{ inputs.runs-on }}
    environment: ${{ inputs.environment }}
    permissions:
      contents: write
      checks: write
      pull-requests: write
    outputs:
      status: ${{ steps.paraph.outputs.status }}
      artifact: ${{ steps.paraph.outputs.artifact-name }}
      digest: ${{ steps.paraph.outputs.receipt-digest }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          stage: publish
          resume: ${{ needs.recheck.outputs.artifact }}
          resume-digest: ${{ needs.recheck.outputs.digest }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          working-directory: ${{ inputs.working-directory }}
          deliver: ${{ inputs.deliver }}
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
