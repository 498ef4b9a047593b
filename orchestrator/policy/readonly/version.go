package readonly

import (
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// asksVersion reports whether the call only asks a well-known tool for its
// version. Tools that load the project's code or fetch a version of themselves
// first, such as pytest, gradle, mvn, yarn and pnpm, are left out.
func asksVersion(call argv.Call) bool {
	if len(call.Words) != 2 {
		return false
	}
	arg := call.Words[1].Text
	switch strings.TrimRight(call.Program(), "0123456789.-") { // python3.12, gcc-14
	case "go", "zig", "openssl":
		return arg == "version"
	case "java", "javac", "swift":
		return arg == "--version" || arg == "-version"
	case "python", "pip", "cargo", "rustc", "uv":
		return arg == "--version" || arg == "-V"
	case "node", "npm", "bun", "ruby", "perl", "php", "tsc", "gcc", "g++", "cc", "c++", "clang", "clang++", "make":
		return arg == "--version" || arg == "-v"
	case "git", "gh", "deno", "gem", "rustup", "rustfmt", "cmake", "ninja", "meson", "ld", "gdb", "pkg-config", "protoc", "bash",
		"zsh", "curl", "wget", "rsync", "docker", "podman", "psql", "mysql", "sqlite", "redis-server", "ruff", "shellcheck", "ghc":
		return arg == "--version"
	}
	return false
}
