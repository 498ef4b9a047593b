package images

// A manager keeps toolchains under a root, and needs more of it than the
// folder that it puts on PATH.
type manager struct {
	// variable may name the root. The places are the usual ones, in which ~ is
	// home and $DATA the XDG data folder.
	variable string
	places   []string
	// always shows it even when it is not on PATH, because a project's virtual
	// environment may link into it, or a system program may start it.
	always bool

	// These are patterns beneath the root.
	parts   []string // what is shown; the whole root if empty
	private []string // what is covered within that

	// beside lists further paths that it reads.
	beside []string
	// public means that every user can read all of it, and that it is too
	// large to search for secret files.
	public bool
}

var managers = []manager{
	{variable: "PYENV_ROOT", places: []string{"~/.pyenv"}, always: true, private: []string{".git", "versions/*/pip.conf"}},
	{variable: "UV_PYTHON_INSTALL_DIR", places: []string{"$DATA/uv/python"}, always: true},
	{variable: "UV_TOOL_DIR", places: []string{"$DATA/uv/tools"}},
	{variable: "PIPX_HOME", places: []string{"$DATA/pipx", "~/.local/pipx"}, parts: []string{"venvs", "shared"}, private: []string{"venvs/*/pipx_metadata.json"}},

	{variable: "NVM_DIR", places: []string{"~/.nvm", "~/.config/nvm"}, parts: []string{"versions"}, private: []string{"versions/*/*/etc/npmrc"}},
	{variable: "FNM_DIR", places: []string{"$DATA/fnm", "~/.fnm"}, parts: []string{"fnm", "node-versions"}, private: []string{"node-versions/*/installation/etc/npmrc"}},
	{variable: "VOLTA_HOME", places: []string{"~/.volta"}, parts: []string{"bin", "tools", "layout.*"}, private: []string{"tools/image/node/*/etc/npmrc"}},
	{variable: "NODENV_ROOT", places: []string{"~/.nodenv"}, private: []string{".git", "vars", "versions/*/etc/npmrc"}},
	{variable: "BUN_INSTALL", places: []string{"~/.bun"}, parts: []string{"bin", "install/global/node_modules"}},
	{variable: "DENO_INSTALL", places: []string{"~/.deno"}, parts: []string{"bin"}},

	{variable: "RUSTUP_HOME", places: []string{"~/.rustup"}, always: true},
	// The private files matter where the root lies in /usr, as in Rust's own images.
	{variable: "CARGO_HOME", places: []string{"~/.cargo"}, always: true, parts: []string{"bin"}, private: []string{"credentials", "credentials.toml", "config", "config.toml"}},

	{places: []string{"~/sdk"}, always: true, parts: []string{"go1*"}},
	{variable: "GOENV_ROOT", places: []string{"~/.goenv"}, private: []string{".git"}},
	{variable: "RBENV_ROOT", places: []string{"~/.rbenv"}, private: []string{".git", "vars", "versions/*/etc/gemrc"}},
	{variable: "SDKMAN_DIR", places: []string{"~/.sdkman"}, parts: []string{"candidates"}, private: []string{"candidates/maven/*/conf/settings.xml"}},

	{variable: "ASDF_DATA_DIR", places: []string{"~/.asdf"}, always: true, private: append([]string{".git", "downloads"}, installsSettings...), beside: []string{"~/.tool-versions"}},
	{variable: "MISE_DATA_DIR", places: []string{"$DATA/mise"}, always: true, parts: []string{"installs", "shims", "plugins"}, private: installsSettings},

	{variable: "HOMEBREW_PREFIX", places: []string{"/home/linuxbrew/.linuxbrew", "~/.linuxbrew"}, private: []string{"var"}},
	{places: []string{"/nix/store", "/gnu/store"}, public: true},
}

// installsSettings are the prefixSettings of what asdf and mise install.
var installsSettings = []string{"installs/node*/*/etc/npmrc", "installs/python/*/pip.conf", "installs/ruby/*/etc/gemrc", "installs/maven/*/conf/settings.xml"}

// toolchainMarks are files that only the root of a whole toolchain has: Go, a
// JDK, Node, Rust, Maven, conda, and a Python virtual environment.
var toolchainMarks = []string{"pkg/tool", "lib/jrt-fs.jar", "jre/lib/rt.jar", "include/node", "lib/rustlib", "bin/m2.conf", "conda-meta", "pyvenv.cfg"}

// projectMarks are files that show a folder to be someone's work.
var projectMarks = []string{"go.mod", "package.json", "Cargo.toml", "pyproject.toml", "Gemfile", "pom.xml", "Makefile", "CMakeLists.txt"}

// prefixSettings are the files of an install prefix that may hold a
// registry's password, under names that give no sign of it.
var prefixSettings = []string{"etc/npmrc", "etc/gemrc", "etc/gitconfig", "pip.conf", "conf/settings.xml"}

// condaPrivate holds channel addresses with their tokens, and saved variables.
var condaPrivate = []string{".condarc", "condarc", "pkgs", "conda-meta/history", "conda-meta/state"}
