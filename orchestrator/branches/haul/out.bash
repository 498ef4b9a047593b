# Commits what is left, and prints the work. Arguments: the commit message (with
# none, nothing is committed), the lent folder, the commit that the workspace
# started at, the tip that the host has, and all commits that the host has.
#
#	left KIND PATH   something that cannot come out
#	head ID          no ID if HEAD is unborn
#	lfs HASH SIZE    followed by that many bytes
#	pack             followed by the pack, to the end
set -euf -o pipefail
message=$1 lent=$2 start=$3 tip=$4
shift 4
IFS=$'\n'
export LC_ALL=C GIT_NO_REPLACE_OBJECTS=1 GIT_GRAFT_FILE=/nonexistent GIT_NO_LAZY_FETCH=1

git_in() {
	git -C "$1" --git-dir=.git --work-tree=. -c core.hooksPath=/dev/null -c core.fsmonitor=false \
		-c core.quotePath=true -c core.safecrlf=false -c core.ignoreStat=false -c status.relativePaths=false "${@:2}"
}
g() { git_in . "$@"; }
matching() { grep -aE "$1" || (($? == 1)); }

# A lock that outlasts a second was left by a git that was killed.
break_lock() {
	for _ in {1..10}; do
		[[ -e .git/$1.lock ]] || return 0
		sleep 0.1
	done
	rm -f ".git/$1.lock"
}

half_done() {
	for mark in rebase-merge:rebase rebase-apply:rebase MERGE_HEAD:merge CHERRY_PICK_HEAD:cherry-pick REVERT_HEAD:revert BISECT_LOG:bisect; do
		if [[ -e .git/${mark%:*} ]]; then
			echo "left operation ${mark#*:}"
			return 0
		fi
	done
	return 1
}

# update-index passes over a name that could be .git, and only says so.
add() {
	local said line packed=()
	# Many files go into one pack, which is far quicker than a loose object for each. Before 2.37 each would get its own.
	if (($# >= 200)) && [[ $(git version) =~ ([0-9]+)\.([0-9]+) ]] && ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 237)); then
		packed=(-c core.bigFileThreshold=0)
	fi
	while (($#)); do # git compares each with all that its pack has
		said=$(printf '%s\n' "${@:1:10000}" | g ${packed[@]+"${packed[@]}"} update-index --add --remove --replace --stdin 2>&1) || { echo "$said" >&2 && return 1; }
		for line in $said; do
			[[ $line != 'Ignoring path '* ]] || echo "left name ${line#* * }"
		done
		shift $(($# < 10000 ? $# : 10000))
	done
}

# git status is the only walk of the files. Its paths are quoted as update-index reads them.
commit_the_rest() {
	local status line path ref=HEAD dirty='' changed=() deleted=() tree commit
	status=$(g status --porcelain=v2 --branch --no-ahead-behind --untracked-files=all --ignore-submodules=none --no-renames)
	for line in $status; do
		path=${line#1 * * * * * * * }
		case $line in
		'# branch.head '*) ref=refs/heads/${line#* * } ;;
		'u '*) echo "left conflict ${line#u * * * * * * * * * }" && return ;;
		'? '*/ | '? "'*/\") echo "left repository ${line:2}" ;;
		'? '*) changed+=("${line:2}") ;;
		'1 '?D*) deleted+=("$path") ;;
		'1 '??' S'?M* | '1 '??' S'??U*) echo "left submodule-changes $path" && changed+=("$path") ;;
		'1 '?.*) dirty=yes ;;
		'1 '*) changed+=("$path") ;;
		esac
	done
	[[ $dirty${changed[0]-}${deleted[0]-} ]] || return 0
	break_lock index
	[[ ! ${deleted[0]-} ]] || printf '%s\n' "${deleted[@]}" | g update-index --force-remove --stdin
	[[ ! ${changed[0]-} ]] || add "${changed[@]}"
	tree=$(g write-tree)
	[[ ! $head || $tree != "$(g rev-parse "$head^{tree}")" ]] || return 0
	commit=$(g commit-tree ${head:+-p} $head -m "$message" "$tree" 2>/dev/null ||
		g -c user.name=koloni -c user.email=koloni@localhost commit-tree ${head:+-p} $head -m "$message" "$tree")
	break_lock HEAD
	break_lock "$ref"
	g update-ref -m "commit: $message" HEAD "$commit" "$head"
	head=$commit
}

# A submodule's commit was made here if it is in no remote branch, and was not lent.
own_submodule_commits() {
	local changes line path id
	changes=$({ g diff-tree -r --ignore-submodules=none "$start" "$head" 2>/dev/null ||
		g diff-tree -r --ignore-submodules=none "$(g hash-object -t tree /dev/null)" "$head"; } | matching '^:.{6} 160000 ')
	for line in $changes; do
		path=${line#*$'\t'} id=${line#* * * }
		if [[ $path == \"* ]]; then
			path=${path:1:-1}
			printf -v path -- "${path//%/%%}"
		fi
		if id=$(git_in "./$path" rev-list -1 "${id%% *}" --not --remotes 2>/dev/null) && [[ $id ]] &&
			(($(echo "$id" | git_in "./$path" pack-objects -q --local --non-empty --stdout | wc -c))); then
			echo "left submodule-commit ${line#*$'\t'}"
		fi
	done
}

new_lfs_objects() {
	local hashes hash file
	hashes=$(echo "$range" | g rev-list --stdin --objects --no-object-names --filter=blob:limit=1024 --filter=object:type=blob |
		g cat-file --batch | matching '^oid sha256:[0-9a-f]{64}$' | sort -u)
	for hash in $hashes; do
		hash=${hash#*:}
		file=lfs/objects/${hash:0:2}/${hash:2:2}/$hash
		if [[ -f .git/$file && ! -f $lent/$file ]]; then
			echo "lfs $hash $(wc -c <".git/$file")"
			cat ".git/$file"
		fi
	done
}

command -v git >/dev/null || exit 127
if ! head=$(g rev-parse --quiet --verify 'HEAD^{commit}'); then
	# An unborn branch has a name, and no ref.
	g symbolic-ref HEAD >/dev/null && ! g rev-parse --quiet --verify HEAD >/dev/null || exit 3
fi
half_done || [[ ! $message ]] || commit_the_rest
[[ ! $head || $head == "$start" ]] || own_submodule_commits
echo "head $head"
[[ $head && $head != "$tip" ]] || exit 0
range=$head
for known in $(g rev-list --no-walk --ignore-missing "$@" -- 2>/dev/null); do
	range+=$'\n'^$known
done
[[ ! -d .git/lfs/objects ]] || new_lfs_objects
echo pack
echo "$range" | g -c pack.packSizeLimit=0 pack-objects -q --revs --local --sparse --delta-base-offset --stdout
