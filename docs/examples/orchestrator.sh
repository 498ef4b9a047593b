#!/usr/bin/env bash
# Runs shell lines as one turn on a new branch: orchestrator.sh PROJECT NAME LINE...
set -euo pipefail

# The header goes through a pipe, because other users can read a program's arguments.
call() { # KEY METHOD PATH [BODY]
  local reply
  reply=$(curl -sS --fail-with-body --noproxy '*' -H @<(echo "Authorization: Bearer $1") -X "$2" "$KOLONI_URL$3" ${4:+-d "$4"}) ||
    { echo "$reply" >&2; return 1; }
  echo "$reply"
}

body=$(jq -n --arg project "$1" --arg name "$2" '{$project, $name}')
workspace=$(call "$KOLONI_KEY" POST /v1/workspaces "$body" | jq -r .id)
turn=$(call "$KOLONI_KEY" POST "/v1/workspaces/$workspace/turns")
trap 'call "$KOLONI_KEY" DELETE "/v1/turns/$(jq -r .id <<< "$turn")" > /dev/null' EXIT

token=$(jq -r .token <<< "$turn") # all that the agent gets
for line in "${@:3}"; do
  call "$token" POST /v1/commands "$(jq -n --arg command "$line" '{$command}')" |
    jq -j '"\(.status): \(.command)\n\(.stdout)\(.stderr)", (.reason // empty | . + "\n")'
done
