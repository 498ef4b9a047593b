package reader

// usualIdle are the options with which most programs only describe themselves.
const usualIdle = "--help --version"

// wrappers are the programs that run a command for their caller. Shells, find,
// fd and git have code of their own.
var wrappers = []wrapper{
	// These only run the command.
	{names: "command", harmless: true, form: asBuiltin, flags: "-p", idle: "-v -V"},
	{names: "builtin", harmless: true, form: asBuiltin, flags: "--"},
	// With another name, a program such as busybox does something else.
	{names: "exec", harmless: true, flags: "-c", valued: "-a", acting: "-a -l"},
	{
		names: "env", harmless: true, assigns: true, idle: usualIdle, folder: "-C --chdir",
		valued: "-u --unset -a --argv0 " + envSplits, acting: "-a --argv0",
		flags: "- -i --ignore-environment -0 --null -v --debug --block-signal --default-signal --ignore-signal --list-signal-handling",
	},
	{
		names: "timeout gtimeout", harmless: true, skips: 1, idle: usualIdle,
		valued: "-k --kill-after -s --signal", flags: "-v --verbose -f --foreground -p --preserve-status",
	},
	{names: "nice", harmless: true, valued: "-n --adjustment", flags: "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", idle: usualIdle},
	{
		names: "ionice", harmless: true, valued: "-c --class -n --classdata", flags: "-t --ignore",
		idle: "-p --pid -P --pgid -u --uid -h -V " + usualIdle,
	},
	{names: "stdbuf", harmless: true, valued: "-i --input -o --output -e --error", flags: "--", idle: usualIdle},
	{
		names: "time", harmless: true, valued: "-f --format -o --output", acting: "-o --output -a --append",
		flags: "-p --portability -v --verbose -q --quiet", idle: "-V " + usualIdle,
	},
	{names: "taskset", harmless: true, skips: 1, flags: "-a --all-tasks -c --cpu-list", idle: "-p --pid -h -V " + usualIdle},
	{
		names: "xargs gxargs", harmless: true, form: asXargs, idle: usualIdle, attached: "-e -i -l",
		valued: "-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s --max-chars --process-slot-var",
		flags:  "-0 --null --eof --replace --max-lines -r --no-run-if-empty -t --verbose -x --exit --show-limits",
		acting: "-a --arg-file -J -o --open-tty -p --interactive --process-slot-var",
	},
	{names: "busybox toybox", harmless: true, flags: "--", idle: "--list --list-full --install --show --help"},

	// These change who runs it, or what it can see.
	{
		names: "sudo", assigns: true, opensShell: true, folder: "-D --chdir", attached: "-h",
		valued: "-a --auth-type -C --close-from -c --login-class -g --group --host -p --prompt -R --chroot -r --role -t --type " +
			"-T --command-timeout -U --other-user -u --user",
		flags: "-A --askpass -B --bell -b --background -E --preserve-env -H --set-home -i --login -k --reset-timestamp " +
			"-N --no-update -n --non-interactive -P --preserve-groups -S --stdin -s --shell",
		idle: "-e --edit -l --list -v --validate -K --remove-timestamp -V " + usualIdle,
	},
	{names: "doas", opensShell: true, valued: "-a -C -u", idle: "-C -L"},
	{names: "pkexec run0", opensShell: true, valued: "-u --user -g --group --unit --property --nice", folder: "-D --chdir", variable: "--setenv"},
	{
		names: "su runuser", form: asNothing, skips: 1, resumes: true, opensShell: true, direct: "-u --user",
		script: "-c --command --session-command", valued: "-u --user -g --group -G --supp-group -s --shell -w --whitelist-environment",
		flags: "- -l --login -m -p --preserve-environment -f --fast -P --pty", idle: "-h -V " + usualIdle,
	},
	{names: "sg", form: asScript, skips: 1, resumes: true, opensShell: true, script: "-c"},
	{names: "gosu su-exec setuidgid envdir", skips: 1},
	{names: "chroot", skips: 1, moves: true, opensShell: true, valued: "--groups --userspec", flags: "--skip-chdir", idle: usualIdle},
	{names: "fakeroot fakechroot", opensShell: true, valued: "-l --lib --faked -s -i -b"},
	{
		names: "unshare", opensShell: true, folder: "-w --wd",
		valued: "-R --root -S --setuid -G --setgid --map-user --map-group --map-users --map-groups --propagation --setgroups --monotonic --boottime",
	},
	{names: "nsenter", opensShell: true, moves: true, valued: "-t --target -S --setuid -G --setgid -W --wdns", attached: "-m -u -i -n -p -C -U -T -r -w"},
	{
		names: "setpriv",
		valued: "--ruid --euid --rgid --egid --reuid --regid --groups --inh-caps --ambient-caps --bounding-set --securebits " +
			"--pdeathsig --selinux-label --apparmor-profile",
	},
	{
		names: "systemd-run", moves: true, variable: "-E --setenv",
		valued: "-u --unit -p --property -H --host -M --machine --description --slice --uid --gid --nice --working-directory --on-active --on-calendar",
	},
	{names: "firejail torsocks torify eatmydata chronic ifne unbuffer catchsegv caffeinate tini dumb-init winpty nocache"},
	{names: "proxychains proxychains4", valued: "-f"},
	{names: "setarch runcon", skips: 1, resumes: true},
	{names: "chpst", valued: "-u -U -b -e -n -l -L -m -d -o -p -f -c"},
	{names: "cgexec", valued: "-g"},
	{names: "proot", valued: "-r -R -S -b -m -w -q -k -i"},
	{names: "ip", form: asNothing, subcommands: []wrapper{{names: "netns", form: asNothing, subcommands: []wrapper{{names: "exec", skips: 1}}}}},
	{names: "sshpass", valued: "-p -f -d -P"},

	// These change when or how it runs, or watch it.
	{names: "nohup", idle: usualIdle},
	{names: "setsid", flags: "-c --ctty -f --fork -w --wait", idle: "-h -V " + usualIdle},
	{names: "chrt", skips: 1, valued: "-T --sched-runtime -P --sched-period -D --sched-deadline", idle: "-p --pid -m --max"},
	{names: "prlimit", attached: "-c -d -e -f -i -l -m -n -q -r -s -t -u -v -x -y", valued: "-o --output", idle: "-p --pid"},
	{names: "numactl", valued: "-i --interleave -m --membind -N --cpunodebind -C --physcpubind -p --preferred"},
	{names: "faketime", skips: 1, valued: "-p --date-prog"},
	{
		names: "flock", skips: 1, resumes: true, script: "-c --command", valued: "-w --wait --timeout -E --conflict-exit-code",
		flags: "-s --shared -x -e --exclusive -u --unlock -n --nb --nonblock --nonblocking -o --close -F --no-fork --verbose", idle: "-h -V " + usualIdle,
	},
	{names: "watch", form: asScript, direct: "-x --exec", valued: "-n --interval -q --equexit", attached: "-d"},
	{
		names: "watchexec", form: asScript, folder: "--workdir", variable: "-E --env",
		valued: "-w --watch -e --exts -f --filter -i --ignore -d --debounce -s --signal --shell",
	},
	{names: "entr"},
	{names: "at batch", form: asNothing, opensShell: true},
	{
		names: "script", form: asNothing, skips: 1, resumes: true, opensShell: true, script: "-c --command", attached: "-t",
		valued: "-B --log-io -E --echo -I --log-in -O --log-out -T --log-timing -m --logging-format -o --output-limit",
	},
	{names: "xvfb-run", valued: "-e --error-file -f --auth-file -n --server-num -p --xauth-protocol -s --server-args -w --wait"},
	{names: "dbus-run-session", valued: "--config-file --dbus-daemon"},
	{
		names: "strace", variable: "-E --env",
		valued: "-a -b -e -I -o --output -O -p --attach -P -s --string-limit -S -u --user -U -X --trace --trace-path --signal --status --columns",
	},
	{names: "ltrace", valued: "-a --align -A -D -e -F --config -l --library -n --indent -o --output -p -s -u -w -x"},
	{names: "valgrind rlwrap"},
	{names: "cpulimit", valued: "-l --limit -p --pid -e --exe -P --path"},
	{names: "trickle", valued: "-d -u -w -t -l -n -P"},
	{names: "timelimit", valued: "-t -T -s -S"},
	{names: "perf", form: asNothing, subcommands: []wrapper{
		{names: "stat", valued: "-e --event -o --output -p --pid -t --tid -r --repeat -C --cpu -x -I"},
		{names: "record trace", valued: "-e --event -o --output -p --pid -t --tid -F --freq -c --count -C --cpu --call-graph"},
	}},
	{
		names: "hyperfine", form: asEachScript,
		valued: "-w --warmup -r --runs -m --min-runs -M --max-runs -S --shell -n --command-name --export-json --export-csv --export-markdown " +
			"--style --sort -u --time-unit --input --output",
		script: "-p --prepare -s --setup -c --cleanup -C --conclude --reference",
	},
	{names: "concurrently", form: asEachScript, valued: "-n --names -c --prefix-colors -p --prefix -s --success -m --max-processes"},
	{
		names: "parallel sem", form: asParallel, attached: "-i -l -e",
		valued: "-a --arg-file -C --colsep -d --delimiter -E -I -j --jobs -P --max-procs -L -n --max-args -N -s --max-chars -S --sshlogin " +
			"--joblog --results --delay --timeout --retries --halt --tmpdir --workdir --wd --block --env --tagstring --load --memfree --header",
	},
	{names: "screen", valued: "-c -e -h -p -S -s -t -T", idle: "-X -r -R -x -ls"},
	{names: "tmux", form: asNothing, valued: "-f -L -S -T", script: "-c", subcommands: []wrapper{
		{names: "new-session new new-window neww split-window splitw", form: asScript, valued: "-f -F -l -n -p -s -t -x -y", folder: "-c", variable: "-e"},
		{names: "run-shell run", form: asScript, valued: "-d -t"},
	}},

	// These run it somewhere else.
	{
		names: sshNames, form: asScript, skips: 1, resumes: true, remote: true, opensShell: true,
		valued: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
	},
	{
		names: "docker podman nerdctl", form: asNothing,
		valued: "-c --context --config -H --host -l --log-level --tlscacert --tlscert --tlskey --connection --url --root --runroot -n --namespace",
		subcommands: []wrapper{
			{names: "exec", skips: 1, remote: true, valued: containerExec, variable: "-e --env"},
			{names: "run create", skips: 1, remote: true, valued: containerRun, program: "--entrypoint", variable: "-e --env"},
			{names: "compose", form: asNothing, valued: composeOptions, subcommands: composeCommands},
			{names: "container", form: asNothing, subcommands: []wrapper{
				{names: "exec", skips: 1, remote: true, valued: containerExec, variable: "-e --env"},
				{names: "run create", skips: 1, remote: true, valued: containerRun, program: "--entrypoint", variable: "-e --env"},
			}},
		},
	},
	{names: "docker-compose podman-compose", form: asNothing, valued: composeOptions, subcommands: composeCommands},
	{names: "kubectl oc", form: asNothing, valued: kubectlOptions, subcommands: []wrapper{
		{names: "exec rsh", form: afterDashes, skips: 1, resumes: true, remote: true, valued: kubectlOptions + " -c --container -f --filename"},
		{names: "run debug", form: afterDashes, skips: 1, resumes: true, remote: true, valued: kubectlOptions + " -c --container --image --restart --target --env --port"},
	}},
	{names: "wsl wsl.exe", remote: true, valued: "-d --distribution -u --user --cd"},
	{names: "lxc incus", form: asNothing, subcommands: []wrapper{{names: "exec", form: afterDashes, skips: 1, remote: true}}},
	{names: "vagrant", form: asNothing, subcommands: []wrapper{
		{names: "ssh", form: asNothing, skips: 1, resumes: true, remote: true, script: "-c --command"},
	}},
	{names: "adb", form: asNothing, valued: "-s -t -H -P", subcommands: []wrapper{{names: "shell", form: asScript, remote: true, opensShell: true}}},
	{names: "heroku", form: asNothing, subcommands: []wrapper{{names: "run", form: asScript, remote: true, valued: "-a --app -r --remote -s --size -e --env"}}},

	// These run it with a project's tools or variables.
	{names: "npx pnpx bunx", form: asPackage, valued: npmExec, script: "-c --call"},
	{names: "npm", form: asNothing, valued: "-w --workspace --prefix --registry", subcommands: []wrapper{
		{names: "exec x", form: asPackage, valued: npmExec, script: "-c --call"},
	}},
	{names: "pnpm", form: asNothing, valued: "-F --filter --package", folder: "-C --dir", subcommands: []wrapper{
		{names: "exec dlx", form: asPackage, valued: "-F --filter --package --resume-from", script: "-c --shell-mode"},
	}},
	{names: "yarn", form: asNothing, folder: "--cwd", subcommands: []wrapper{
		{names: "exec", form: asScript},
		{names: "dlx", form: asPackage, valued: "-p --package"},
	}},
	{names: "bun", form: asNothing, folder: "--cwd", subcommands: []wrapper{
		{names: "x", form: asPackage, valued: "-p --package"},
		{names: "exec", form: asScript},
	}},
	{names: "uvx", form: asPackage, valued: uvOptions, folder: "--directory"},
	{names: "uv", form: asNothing, valued: uvOptions, folder: "--directory", subcommands: []wrapper{
		{names: "run", valued: uvOptions, folder: "--directory", idle: "-m --module"},
		{names: "tool", form: asNothing, subcommands: []wrapper{{names: "run", form: asPackage, valued: uvOptions, folder: "--directory"}}},
	}},
	{names: "pipx", form: asNothing, subcommands: []wrapper{{names: "run", form: asPackage, valued: "--spec --python --index-url --pip-args"}}},
	{names: "poetry pipenv pdm hatch rye pixi", form: asNothing, valued: "-P --project -p -e --env --python", folder: "-C --directory", subcommands: []wrapper{
		{names: "run", valued: "-p --project -e --environment --manifest-path --venv"},
	}},
	{names: "conda mamba micromamba", form: asNothing, subcommands: []wrapper{{names: "run", valued: "-n --name -p --prefix -r --root-prefix", folder: "--cwd"}}},
	{names: "bundle bundler rbenv pyenv nodenv asdf opam cabal stack composer", form: asNothing, subcommands: []wrapper{{names: "exec", valued: "--gemfile --switch"}}},
	{names: "mise", form: asNothing, subcommands: []wrapper{{names: "exec x", form: afterDashes, script: "-c --command"}}},
	{names: "rustup", form: asNothing, subcommands: []wrapper{{names: "run", skips: 1}}},
	{names: "direnv", form: asNothing, subcommands: []wrapper{{names: "exec", skips: 1}}},
	{names: "nix-shell", form: asNothing, script: "--run --command"},
	{names: "dotenv dotenvx", valued: "-e -f --file --env-file -c", variable: "-v", idle: "-p", subcommands: []wrapper{
		{names: "run", valued: "-f --env-file", variable: "-e --env"},
		{names: "get set unset list encrypt decrypt", form: asNothing},
	}},
	{names: "nyc c8", valued: "-r --reporter -n --include -x --exclude"},
	{names: "xcrun", valued: "--sdk --toolchain", idle: "-f --find"},
	{names: "cross-env", assigns: true},
	{names: "cross-env-shell", assigns: true, form: asScript},
	{names: "env-cmd", valued: "-f --file -e --environments -r --rc-file"},
	{names: "doppler op infisical", form: asNothing, subcommands: []wrapper{{names: "run", form: afterDashes, script: "--command"}}},
	{names: "aws-vault", form: asNothing, subcommands: []wrapper{{names: "exec", form: afterDashes, skips: 1}}},
}

var composeCommands = []wrapper{
	{names: "exec", skips: 1, remote: true, valued: containerExec + " --index", variable: "-e --env"},
	{names: "run", skips: 1, remote: true, valued: containerRun, program: "--entrypoint", variable: "-e --env"},
}

const (
	containerExec = "-u --user -w --workdir --env-file --detach-keys"
	containerRun  = containerExec + " -a --attach --add-host --annotation --cap-add --cap-drop --cgroup-parent --cgroupns --cidfile " +
		"-c --cpu-shares --cpus --cpuset-cpus --device --dns --dns-search --domainname --expose --gpus --group-add " +
		"--health-cmd --health-interval --health-retries --health-timeout -h --hostname --ip --ip6 --ipc -l --label --label-file --link " +
		"--log-driver --log-opt --mac-address -m --memory --memory-swap --memory-reservation --mount --name --net --network --network-alias --pid " +
		"--pids-limit --platform --pod -p --publish --pull --restart --runtime --security-opt --shm-size --stop-signal --stop-timeout " +
		"--storage-opt --sysctl --tmpfs --ulimit --userns --uts -v --volume --volume-driver --volumes-from"
	composeOptions = "-f --file -p --project-name --project-directory --profile --env-file --ansi --progress --parallel"
	kubectlOptions = "-n --namespace --context --cluster --user --kubeconfig -s --server --token --as --as-group --request-timeout -v"
	npmExec        = "-p --package -w --workspace --prefix --registry --cache"
	uvOptions      = "-p --python -w --with --with-editable --with-requirements --from --project --package --extra --group --no-group " +
		"--only-group --env-file --index --default-index -i --index-url --extra-index-url -f --find-links --cache-dir --config-file --color"
)
