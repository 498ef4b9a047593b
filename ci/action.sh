#!/usr/bin/env bash
# The one step of action.yml. Its inputs arrive as variables, and no message repeats one.
set -euo pipefail

token=$INPUT_TOKEN
unset INPUT_TOKEN

fail() {
	echo "::error title=koloni::$1"
	exit 1
}

output() { printf '%s=%s\n' "$1" "$2" >>"$GITHUB_OUTPUT"; }

# Appends each line of $2 that is not blank to args, after the prefix $1.
add_lines() {
	local line
	while read -r line; do
		line=${line%$'\r'}
		if [[ -n $line ]]; then args+=("$1$line"); fi
	done <<<"$2"
}

find_koloni() {
	if [[ -n $INPUT_BINARY ]]; then
		koloni=$(realpath -eq -- "$INPUT_BINARY") || fail "The input binary names no file."
		return
	fi
	command -v go >/dev/null || fail "Building koloni needs Go. Run actions/setup-go first, or set the input binary."
	GOTOOLCHAIN=auto GOWORK=off GOFLAGS=-buildvcs=false make -s -C "$GITHUB_ACTION_PATH" build
	koloni=$(realpath "$GITHUB_ACTION_PATH/bin/koloni")
}

# Ubuntu 24.04 denies user namespaces to a program with no AppArmor profile. This loads the one that
# koloni doctor prints, for this binary alone, until the machine restarts.
allow_namespaces() {
	[[ $(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null) == 1 ]] || return 0
	mkdir "$work/probe"
	if "$koloni" run --engine native --project "$work/probe" -- true &>/dev/null; then return; fi
	[[ $koloni =~ ^[[:alnum:]/._+@\ -]+$ ]] || fail "AppArmor would read koloni's path as a pattern. Move it to a plain one."
	sed "s|/usr/bin/koloni|$koloni|" "$GITHUB_ACTION_PATH/orchestrator/engine/native/koloni.apparmor" | sudo -n apparmor_parser --replace ||
		fail "AppArmor denies koloni user namespaces, and its profile could not be loaded. koloni doctor prints the cure."
}

# A shallow checkout lacks the base. A name is always asked of origin, since a local one may be anybody's.
find_base() {
	local wanted=refs/heads/${INPUT_BASE#refs/heads/} depth=() header=http.$GITHUB_SERVER_URL/.extraheader
	if [[ $INPUT_BASE =~ ^([0-9a-f]{40}|[0-9a-f]{64})$ ]]; then
		base=$INPUT_BASE wanted=$INPUT_BASE
		if git cat-file -e "$base" 2>/dev/null; then return; fi
	fi
	git check-ref-format --allow-onelevel "$wanted" || fail "The input base is neither a branch's name nor a full commit hash."
	if [[ $(git rev-parse --is-shallow-repository) == true ]]; then depth=(--depth=1); fi
	(
		if [[ -n $token ]]; then # The empty value drops the checkout's own header, since a server refuses two.
			GIT_CONFIG_VALUE_1="Authorization: Basic $(printf 'x-access-token:%s' "$token" | base64 -w0)"
			export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=$header GIT_CONFIG_VALUE_0='' GIT_CONFIG_KEY_1=$header GIT_CONFIG_VALUE_1
		fi
		git fetch --quiet --no-tags --no-recurse-submodules "${depth[@]}" origin "$wanted" 2>/dev/null
	) || fail "The input base could not be fetched from origin. Name a branch there, such as main, and give the job contents: read."
	base=$(git rev-parse --verify 'FETCH_HEAD^{commit}')
}

# A shell passes no signal on, and koloni needs it to clean up after a cancelled job.
run_koloni() {
	local pid
	"$koloni" ci "${args[@]}" &
	pid=$!
	trap 'kill -TERM "$pid" 2>/dev/null || true' INT TERM HUP
	while kill -0 "$pid" 2>/dev/null; do wait "$pid" || true; done
	wait "$pid"
}

output outcome failed
[[ $RUNNER_OS == Linux ]] || fail "The action needs a Linux runner."
command -v jq >/dev/null || fail "The action needs jq. Install it on the runner."
[[ -n $INPUT_AGENT$INPUT_RUN && (-z $INPUT_AGENT || -z $INPUT_RUN) ]] || fail "Set one of the inputs agent and run."
[[ -z $INPUT_PROMPT || -z $INPUT_PROMPT_FILE ]] || fail "Set only one of the inputs prompt and prompt-file."

work=$(mktemp -d "$RUNNER_TEMP/koloni.XXXXXX")
folder=$work/results
args=(--report="$folder/report.json" --patch="$folder/work.patch" --transcript="$folder/transcript.jsonl"
	--sarif="$folder/findings.sarif" --summary="$GITHUB_STEP_SUMMARY")
if [[ -n $INPUT_PROMPT ]]; then
	INPUT_PROMPT_FILE=$work/prompt
	printf '%s' "$INPUT_PROMPT" >"$INPUT_PROMPT_FILE"
fi
if [[ -n $INPUT_BASE ]]; then
	find_base
	args+=(--base="$base")
fi
args+=(${INPUT_AGENT:+"--agent=$INPUT_AGENT"} ${INPUT_PROMPT_FILE:+"--prompt-file=$INPUT_PROMPT_FILE"} ${INPUT_NAME:+"--workspace=$INPUT_NAME"})
add_lines --check= "$INPUT_CHECKS"
add_lines '' "$INPUT_ARGS"
if [[ -n $INPUT_RUN ]]; then args+=(-- bash -eo pipefail -c "$INPUT_RUN"); fi

find_koloni
allow_namespaces
status=0
run_koloni || status=$?

if [[ -f $folder/report.json ]]; then
	output outcome "$(jq -r .outcome "$folder/report.json")"
	output branch "$(jq -r .branch "$folder/report.json")"
	output report "$folder/report.json"
	output folder "$folder"
fi
if [[ -f $folder/work.patch ]]; then output patch "$folder/work.patch"; fi
if [[ -f $folder/findings.sarif ]]; then output sarif "$folder/findings.sarif"; fi
exit "$status"
