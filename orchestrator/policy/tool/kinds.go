package tool

import (
	"path"
	"strings"
)

// IsShell reports whether the program runs the shell script that its first operand names.
func (c Command) IsShell() bool {
	return In("sh bash zsh dash ksh mksh ash csh tcsh fish nu rbash yash elvish xonsh pwsh powershell . source", c.Name)
}

// IsWrapper reports whether the program is a shell, or is there to run what it is handed.
func (c Command) IsWrapper() bool {
	return c.IsShell() || In(`cmd wsl runas forfiles winpty wine xcrun busybox toybox
		cpulimit trickle eatmydata dumb-init tini runcon chpst timelimit torify cgexec sem nyc c8
		eval exec command builtin trap alias fc enable coproc time invoke-expression iex invoke-command icm start-process saps start
		env xargs parallel timeout gtimeout nice ionice chrt taskset numactl nohup setsid stdbuf unbuffer flock watch entr watchexec nodemon
		sudo doas su runuser pkexec gosu su-exec sg newgrp setpriv capsh prlimit setarch linux32 linux64 chroot unshare nsenter fakeroot faketime
		bwrap firejail proot systemd-run start-stop-daemon daemonize run-parts at batch script expect screen tmux caffeinate chronic ifne
		strace ltrace gdb lldb valgrind perf hyperfine rlwrap xvfb-run dbus-run-session dbus-launch ssh-agent ld.so ld-linux-x86-64.so.2
		ssh autossh mosh rsh sshpass proxychains proxychains4 torsocks ccache sccache bear
		npx pnpx bunx uvx corepack cross-env dotenv env-cmd concurrently direnv nix-shell envdir
		pdb ipdb cprofile profile timeit runpy code.interact asyncio debugpy
		vi vim nvim view ex ed emacs xdg-open open osascript`, c.Name)
}

// IsInterpreter reports whether the program runs the script that its first operand names.
func (c Command) IsInterpreter() bool {
	return In("python ipython node tsx ts-node ruby jruby perl php lua luajit rscript r julia java groovy scala kotlin elixir tclsh guile racket runghc", c.Name)
}

// IsScript tells the project's own script or build, whose words mean what it likes, from an installed program.
func (c Command) IsScript() bool {
	folder, _ := path.Split(c.Words[0].Text)
	return folder != "" && !strings.HasSuffix(folder, "bin/") || In(".sh .bash .py .rb .pl .js .mjs .ts .ps1", path.Ext(c.Name))
}

// RunsPackages reports whether a word that is none of its subcommands names a script or a package's program.
func (c Command) RunsPackages() bool { return In("yarn pnpm bun", c.Name) }

// HasGoals reports whether each operand names something to build.
func (c Command) HasGoals() bool {
	switch c.Name {
	case "make", "mvn", "gradle", "rake", "ninja", "ant", "sbt", "just", "task", "mage", "gulp", "grunt", "invoke", "poe", "scons", "turbo", "nx":
		return true
	}
	return false
}

// HasWordOptions reports whether an option with one dash is a word, not letters.
func (c Command) HasWordOptions() bool {
	switch c.Name {
	case "find", "go", "terraform", "tofu", "terragrunt", "java", "javac", "mvn", "gcc", "g++", "cc", "c++", "clang", "clang++", "ffmpeg", "openssl", "sqlite3", "xcodebuild":
		return true
	}
	return false
}

// IsPlain reports whether the program is known to have no subcommands: its
// operands are files, names or text.
func (c Command) IsPlain() bool {
	return In(`cat tac head tail less more nl wc sort uniq cut paste join comm tr rev fold fmt column expand split csplit tee od xxd hexdump strings
		grep egrep fgrep zgrep rg ag ack fd fdfind find locate sed awk gawk mawk jq yq diff cmp patch iconv dos2unix base64 bat shuf seq expr bc
		md5sum sha1sum sha256sum sha512sum shasum cksum ls dir tree stat file du df readlink realpath basename dirname pwd cd pushd popd
		mkdir touch cp mv ln install chmod chown chgrp mktemp mkfifo rm rmdir unlink shred truncate sync
		tar zip unzip gzip gunzip zcat bzip2 bunzip2 xz unxz zstd rsync scp
		echo printf test [ true false yes sleep wait read export unset set declare local readonly type hash which whereis whatis man info help tldr apropos
		date id whoami groups uname hostname printenv ps pgrep pidof kill pkill killall lsof ss netstat ping dig host nslookup curl wget invoke-webrequest
		cc c++ gcc g++ clang clang++ ld as ar nm objdump strip rustc javac tsc protoc pkg-config gofmt goimports rustfmt clang-format clang-tidy shfmt shellcheck
		pytest py.test unittest nosetests tox nox ctest jest mocha ava rspec phpunit bats mypy pyright flake8 pylint pyflakes pycodestyle black isort
		eslint prettier stylelint rubocop staticcheck yamllint markdownlint venv virtualenv compileall py_compile pydoc json.tool http.server
		write-host write-output select-string get-content get-childitem new-item`, c.Name)
}
