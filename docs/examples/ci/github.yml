# An agent does a task on one of your own branches. Save this as .github/workflows/koloni.yml.
name: koloni

on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true

permissions:
  contents: read
  # These are for the last step, and the first only in a private repository.
  actions: read
  security-events: write

jobs:
  work:
    runs-on: ubuntu-24.04
    steps:
      # Before the checkout, whose .npmrc would have a say.
      - run: npm install --global @anthropic-ai/claude-code
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: koloni
        uses: koloni-dev/koloni@main # Pin it to a commit's hash.
        with:
          agent: claude
          prompt: ${{ inputs.task }}
          base: ${{ github.event.repository.default_branch }}
          checks: make test
          args: --deadline=30m
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always() && steps.koloni.outputs.folder
        uses: actions/upload-artifact@v4
        with:
          name: koloni
          path: ${{ steps.koloni.outputs.folder }}
      - if: always() && steps.koloni.outputs.sarif
        continue-on-error: true # A private repository takes it only with GitHub Code Security.
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.koloni.outputs.sarif }}
