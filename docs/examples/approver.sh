#!/usr/bin/env bash
# Allows the shell lines that it is given, and denies all other cards: approver.sh LINE...
set -euo pipefail

# The header goes through a pipe, because other users can read a program's arguments.
call() { curl -sSf --noproxy '*' -H @<(echo "Authorization: Bearer $KOLONI_KEY") "$KOLONI_URL$1" "${@:2}"; }

answer_all() {
  local id decision
  for id in $(call '/v1/cards?state=pending&limit=1000' | jq -r '.items[].id'); do
    # A list cuts long text short, so judge the whole card.
    decision=$(call "/v1/cards/$id" | jq '
      if .ordinary and (.command | IN($ARGS.positional[])) and .stdin == null and .variables == null
      then {answer: "allow"} else {answer: "deny", message: "That is not on the list"} end' --args "$@")
    call "/v1/cards/$id/decision" -d "$decision" > /dev/null || true # 409: another was first
  done
}

# The headers say that the stream is open, so no card falls between it and the first list.
call /v1/events --no-buffer --dump-header - | while read -r line; do
  case $line in HTTP/* | 'event: card.raised' | 'event: gap') answer_all "$@" ;; esac
done
