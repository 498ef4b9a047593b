package tool

import "strings"

// globals are the options that may come before a program's subcommand. The lists
// need not be whole: the word after any other option is read both ways.
type globals struct {
	flags, valued string
	// whole says that valued is whole, so every other option is a flag.
	whole bool
}

// follower is what the word after an option is.
type follower uint8

const (
	noValue follower = iota
	value
	perhapsValue
	count // a value if it is a number
)

func (g globals) after(option string) follower {
	switch {
	case In(g.valued, option):
		return value
	case g == makeGlobals && In("-j --jobs -l", option):
		return count
	case g.whole, In(g.flags, option), strings.Contains(option, "="), option[1] != '-' && In(g.valued, option[:2]):
		return noValue
	case g == makeGlobals && isNumber(option[2:]):
		return noValue
	}
	return perhapsValue
}

var makeGlobals = globals{
	flags:  "-s -k -B -n -i -r -R -w -d --silent --quiet --keep-going --always-make --dry-run --no-print-directory --trace",
	valued: "-C -f -I -o -W --directory --file --makefile",
}

func globalsOf(name string) globals {
	switch name {
	case "git", "hub":
		return globals{valued: "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source", whole: true}
	case "make":
		return makeGlobals
	case "mvn":
		return globals{
			flags:  "-q -B -e -X -U -o -N -V -am -amd -ntp -nsu -fae -ff -fn --quiet --update-snapshots --fail-at-end --batch-mode --offline --errors --also-make --no-transfer-progress",
			valued: "-f -s -P -D -T -pl -rf -gs -t -l --define --resume-from --log-file --file --settings --projects --threads --activate-profiles",
		}
	case "gradle":
		return globals{
			flags:  "-q -i -d -s -S --quiet --info --debug --stacktrace --offline --daemon --no-daemon --parallel --continue --build-cache --no-build-cache --rerun-tasks --refresh-dependencies --scan",
			valued: "-p -x -P -D --project-dir --exclude-task --console --tests --max-workers --warning-mode",
		}
	case "npm":
		return globals{flags: "-s -q -g -y --silent --quiet --verbose --global --yes --offline --workspaces --if-present", valued: "-w -C --workspace --prefix --registry --loglevel --cache"}
	case "pnpm":
		return globals{flags: "-r -s -w -g --recursive --silent --workspace-root --global --parallel", valued: "-C -F --dir --filter"}
	case "yarn", "bun":
		return globals{flags: "-s --silent --verbose --offline --frozen-lockfile --immutable", valued: "--cwd"}
	case "cargo":
		return globals{flags: "-q -v -vv --quiet --verbose --locked --frozen --offline", valued: "-C -Z --color --config"}
	case "go":
		return globals{valued: "-C"}
	case "pip", "uv", "poetry", "pdm":
		return globals{flags: "-q -v -vv --quiet --verbose --no-cache --no-cache-dir --offline --isolated", valued: "--directory --project --cache-dir"}
	case "apt", "apt-get", "dnf", "yum":
		return globals{flags: "-y -q -qq --yes --quiet", valued: "-o -c"}
	case "docker":
		return globals{flags: "-D --debug --tls --tlsverify", valued: "-H -c -l --host --context --config --log-level"}
	case "docker-compose", "podman-compose":
		return globals{valued: "-f -p --file --project-name --profile --env-file --project-directory"}
	case "kubectl", "oc", "helm":
		return globals{valued: "-n --namespace --context --kube-context --kubeconfig --cluster --user"}
	case "aws":
		return globals{flags: "--debug --no-cli-pager --no-paginate --no-sign-request", valued: "--profile --region --output --endpoint-url --query"}
	case "python":
		return globals{flags: "-u -B -O -OO -E -s -S -I -b -bb -q -v -P -d", valued: "-W -X"}
	case "node":
		return globals{flags: "--no-warnings --trace-warnings --enable-source-maps --expose-gc --watch --experimental-vm-modules --experimental-strip-types"}
	case "ruby", "perl":
		return globals{flags: "-w -W", valued: "-I"}
	case "java":
		return globals{flags: "-ea", valued: "-cp -classpath --class-path -p --module-path"}
	case "tar":
		return globals{valued: "-f -C -T -X"}
	}
	return globals{}
}
