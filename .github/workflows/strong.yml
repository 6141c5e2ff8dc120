# A reusable workflow that keeps agents, gates and keys on three machines. Call it from an event of the default branch:
# workflow_run, issue_comment, issues or workflow_dispatch.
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
      agent:
        description: As the action's input
        type: string
        default: ""
      trigger-label:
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
      title:
        description: As the action's input
        type: string
        default: ""
      draft:
        description: As the action's input
        type: boolean
        default: false
      labels:
        description: As the action's input
        type: string
        default: ""
      reviewers:
        description: As the action's input
        type: string
        default: ""
      sign-commits:
        description: As the action's input
        type: boolean
        default: false
      ledger:
        description: As the action's input
        type: boolean
        default: false
      approve:
        description: The interactive nodes that a reviewer of `approval-environment` approves
        type: string
        default: ""
      approval-environment:
        description: An environment with required reviewers
        type: string
        default: paraph-approval
      anthropic-base-url:
        description: The address of a gateway to Anthropic's API
        type: string
        default: ""
      openai-base-url:
        description: The address of a gateway to OpenAI's API
        type: string
        default: ""
      gemini-base-url:
        description: The address of a gateway to Gemini's API
        type: string
        default: ""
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
      ANTHROPIC_AUTH_TOKEN:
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
      answer:
        value: ${{ jobs.publish.outputs.answer }}

jobs:
  # `fetch`, `approve` and `publish` run none of the repository's code, and have the caller's own permissions. Asking
  # for one that the caller does not grant would stop the whole workflow.

  # Acknowledges a request, and reads what `run` may not: an issue, the logs of failed jobs, a refused run's evidence.
  fetch: # zizmor: ignore[excessive-permissions]
    runs-on: ${{ inputs.runs-on }}
    outputs:
      status: ${{ steps.paraph.outputs.status }}
      fetched: ${{ steps.paraph.outputs.fetched }}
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
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          trigger-label: ${{ inputs.trigger-label }}
          working-directory: ${{ inputs.working-directory }}

  # Holds the model's key only.
  run:
    needs: fetch
    if: needs.fetch.outputs.status == 'fetched'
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
        # Waiting for an approval is exit code 3.
        continue-on-error: true
        with:
          stage: run
          fetched: ${{ needs.fetch.outputs.fetched }}
          resume: ${{ needs.fetch.outputs.artifact }}
          resume-digest: ${{ needs.fetch.outputs.digest }}
          agent: ${{ inputs.agent }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          trigger-label: ${{ inputs.trigger-label }}
          working-directory: ${{ inputs.working-directory }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_AUTH_TOKEN: ${{ secrets.ANTHROPIC_AUTH_TOKEN }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          ANTHROPIC_BASE_URL: ${{ inputs.anthropic-base-url }}
          OPENAI_BASE_URL: ${{ inputs.openai-base-url }}
          GOOGLE_GEMINI_BASE_URL: ${{ inputs.gemini-base-url }}
      - name: Fail for any reason but waiting
        if: steps.paraph.outcome == 'failure' && steps.paraph.outputs.status != 'waiting'
        run: exit 1

  # Starts once a required reviewer of its environment agrees, and finds out who that was.
  approve: # zizmor: ignore[excessive-permissions]
    needs: run
    if: needs.run.outputs.status == 'waiting' && inputs.approve != ''
    runs-on: ${{ inputs.runs-on }}
    environment: ${{ inputs.approval-environment }}
    outputs:
      fetched: ${{ steps.paraph.outputs.fetched }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - id: paraph
        uses: OWNER/paraph@v0.1.0 # zizmor: ignore[unpinned-uses]
        with:
          stage: fetch
          approve: ${{ inputs.approve }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          trigger-label: ${{ inputs.trigger-label }}
          working-directory: ${{ inputs.working-directory }}

  # Goes on where `run` had to wait, and holds what that held.
  resume:
    needs: [run, approve]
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
          approve: ${{ inputs.approve }}
          fetched: ${{ needs.approve.outputs.fetched }}
          resume: ${{ needs.run.outputs.artifact }}
          resume-digest: ${{ needs.run.outputs.digest }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          trigger-label: ${{ inputs.trigger-label }}
          working-directory: ${{ inputs.working-directory }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_AUTH_TOKEN: ${{ secrets.ANTHROPIC_AUTH_TOKEN }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          ANTHROPIC_BASE_URL: ${{ inputs.anthropic-base-url }}
          OPENAI_BASE_URL: ${{ inputs.openai-base-url }}
          GOOGLE_GEMINI_BASE_URL: ${{ inputs.gemini-base-url }}

  # Holds no secret. It takes only the patches from the jobs before it, and judges them afresh.
  recheck:
    needs: [run, resume]
    if: ${{ !cancelled() && needs.run.result != 'skipped' && needs.run.outputs.digest != '' }}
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
          resume: ${{ needs.resume.result != 'skipped' && needs.resume.outputs.artifact || needs.run.outputs.artifact }}
          resume-digest: ${{ needs.resume.result != 'skipped' && needs.resume.outputs.digest || needs.run.outputs.digest }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          trigger-label: ${{ inputs.trigger-label }}
          working-directory: ${{ inputs.working-directory }}

  # Holds the signing key and the write token.
  publish: # zizmor: ignore[excessive-permissions]
    needs: [run, recheck]
    if: ${{ !cancelled() && needs.run.result != 'skipped' && needs.run.outputs.status != 'skipped' }}
    runs-on: ${{ inputs.runs-on }}
    environment: ${{ inputs.environment }}
    outputs:
      status: ${{ steps.paraph.outputs.status }}
      artifact: ${{ steps.paraph.outputs.artifact-name }}
      digest: ${{ steps.paraph.outputs.receipt-digest }}
      answer: ${{ steps.paraph.outputs.answer }}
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
          signing-key: ${{ secrets.PARAPH_SIGNING_KEY }}
          deliver: ${{ inputs.deliver }}
          title: ${{ inputs.title }}
          draft: ${{ inputs.draft }}
          labels: ${{ inputs.labels }}
          reviewers: ${{ inputs.reviewers }}
          sign-commits: ${{ inputs.sign-commits }}
          ledger: ${{ inputs.ledger }}
          manifest: ${{ inputs.manifest }}
          goal: ${{ inputs.goal }}
          trigger-label: ${{ inputs.trigger-label }}
          working-directory: ${{ inputs.working-directory }}
