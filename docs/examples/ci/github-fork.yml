# An agent works on a stranger's pull request, at the commit that a maintainer has seen:
#
#   gh workflow run koloni-fork.yml -f number=123 -f commit=FULL_HASH -f task='Make the tests pass'
#
# Save this as .github/workflows/koloni-fork.yml. Add no step to the first job that runs the checkout's code.
name: koloni on a fork

on:
  workflow_dispatch:
    inputs:
      number:
        description: The pull request's number
        required: true
      commit:
        description: The full hash of its last commit, as you saw it
        required: true
      task:
        description: What the agent is to do
        required: true

permissions: {}

env:
  NUMBER: ${{ inputs.number }}
  COMMIT: ${{ inputs.commit }}

jobs:
  # It has the model's key and the stranger's code, and can write nothing.
  work:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      outcome: ${{ steps.koloni.outputs.outcome }}
    steps:
      - id: inputs
        name: Check the inputs
        run: |
          if ! [[ $NUMBER =~ ^[0-9]+$ && $COMMIT =~ ^[0-9a-f]{40}$ ]]; then
            echo "::error::Give the pull request's number, and all 40 characters of the commit's hash."
            exit 1
          fi
      # Before the checkout, whose .npmrc would have a say.
      - run: npm install --global @anthropic-ai/claude-code
      - uses: actions/checkout@v5
        with:
          ref: refs/pull/${{ inputs.number }}/head
          persist-credentials: false
      - id: pinned
        name: Check that it is the commit that was seen
        run: |
          if [[ $(git rev-parse HEAD) != "$COMMIT" ]]; then
            echo "::error::The pull request is at another commit now. Look at it again."
            exit 1
          fi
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

  # It can write, and has neither the key nor any file of the stranger's on its disk, other than the patch.
  publish:
    needs: work
    if: needs.work.outputs.outcome == 'passed'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    env:
      BRANCH: koloni/pr-${{ inputs.number }}-${{ github.run_id }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.repository.default_branch }}
      - uses: actions/download-artifact@v5
        with:
          name: koloni
          path: ${{ runner.temp }}/koloni
      - id: push
        name: Push the patch as one commit, with no checkout of it
        run: |
          export GIT_INDEX_FILE=$RUNNER_TEMP/index
          git fetch --quiet --no-tags --no-recurse-submodules origin "$COMMIT"
          git read-tree "$COMMIT"
          # Git's own message would quote the agent's text.
          if ! git apply --cached --allow-empty --whitespace=nowarn "$RUNNER_TEMP/koloni/work.patch" &>/dev/null; then
            echo "::error::The patch does not apply, or there is none because it would show a secret. See the first job's log."
            exit 1
          fi
          tree=$(git write-tree)
          # On a branch of this repository, the stranger's workflows could get its secrets.
          if ! git diff --quiet HEAD "$tree" -- .github; then
            echo "::error::The pull request's .github differs from the default branch's. Take the patch from the artifact."
            exit 1
          fi
          work=$(git -c user.name=koloni -c user.email=koloni@localhost commit-tree -p "$COMMIT" -m "An agent's work on #$NUMBER" "$tree")
          git push --quiet origin "$work:refs/heads/$BRANCH"
      - run: gh pr comment "$NUMBER" --body "An agent's work on $COMMIT passed, and is on the branch \`$BRANCH\`."
        env:
          GH_TOKEN: ${{ github.token }}
