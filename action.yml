name: koloni
description: Run a coding agent or a program in containers, and keep its work only if it passes the gate and your checks.

inputs:
  agent:
    description: The coding agent's client, which must be on PATH. One of claude, codex, gemini and opencode.
  prompt:
    description: What the agent is to do.
  prompt-file:
    description: A file that holds the prompt. With a base, one that differs between it and the checkout is refused.
  run:
    description: Shell lines to run in place of an agent.
  checks:
    description: Shell lines that must succeed on the result, one on each line.
  base:
    description: A branch of origin, or a full commit hash, whose settings and instruction files are trusted. Without it none are read.
  name:
    description: Work that passes is left on the local branch koloni/NAME. By default, a new name.
  args:
    description: More arguments for koloni ci, one on each line, such as --net=@npm.
  binary:
    description: The path of a koloni to use. By default, the action builds its own version with Go.
  token:
    description: For fetching the base. koloni is not given it.
    default: ${{ github.token }}

outputs:
  outcome:
    description: passed, failed or blocked. The step fails unless it is passed.
    value: ${{ steps.koloni.outputs.outcome }}
  branch:
    description: The local branch with the work, if it passed.
    value: ${{ steps.koloni.outputs.branch }}
  patch:
    description: The path of the work as a patch. Work that did not pass has one too, unless a secret is in it.
    value: ${{ steps.koloni.outputs.patch }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.koloni.outputs.report }}
  sarif:
    description: The path of the gate's findings, as SARIF.
    value: ${{ steps.koloni.outputs.sarif }}
  folder:
    description: The folder that holds those three files and the masked transcript.
    value: ${{ steps.koloni.outputs.folder }}

runs:
  using: composite
  steps:
    - id: koloni
      shell: bash
      # With exec, a cancelled job's signal reaches the script.
      run: exec bash "$GITHUB_ACTION_PATH/ci/action.sh"
      env:
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_PROMPT_FILE: ${{ inputs.prompt-file }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_CHECKS: ${{ inputs.checks }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_TOKEN: ${{ inputs.token }}
