package pathkind

import (
	"slices"
	"strings"
)

// All names here are folded. The lists are slices and switches, not maps, so
// that they cost nothing when the program starts.
var (
	steeringNames = []string{
		".koloni", ".git", ".lfsconfig", ".github", ".gitlab-ci.yml",
		".claude", ".codex", ".gemini", ".copilot", ".cursor", ".cursorrules",
		".opencode", "opencode.json", "opencode.jsonc", ".agents", ".mcp.json",
		".vscode", ".idea", ".devcontainer", ".devcontainer.json", ".envrc",
		".husky", ".pre-commit-config.yaml",
		"lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml", "lefthook-local.yml",
	}
	instructionFiles = []string{"agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md"}

	secretFolders = []string{".ssh", ".aws", ".gnupg", ".kube"}
	secretFiles   = []string{
		"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk",
		".netrc", "_netrc", ".git-credentials", ".pgpass", ".my.cnf", ".htpasswd",
		".dockercfg", ".s3cfg", ".boto", ".vault-token", ".vault_pass", ".dev.vars", ".secrets",
		"credentials.json", ".credentials.json", "credentials.toml", "credentials.tfrc.json",
		"application_default_credentials.json", "secrets.toml", "kubeconfig",
	}
	secretExtensions = []string{".p12", ".pfx", ".jks", ".jceks", ".keystore", ".kdbx", ".ppk", ".keytab"}
	// These are secret only with a token in them, and those only with a private key.
	tokenFiles = []string{
		".npmrc", "npmrc", ".pypirc", ".yarnrc", ".yarnrc.yml", "pip.conf", ".terraformrc",
		"credentials", "credentials.yml", "credentials.yaml",
	}
	keyExtensions = []string{".pem", ".key", ".p8"}
)

// The starts of names.
const lintStaged, dotenv = ".lintstagedrc", ".env"

// The rules that no one name stands for.
const (
	serviceKeyRule   = "a service's key file"
	sshKeyRule       = "an SSH private key"
	pthRule          = "a .pth file that runs code"
	sitePackagesRule = "a link in place of site-packages"
	repositoryRule   = "a folder that git takes for a repository"
)

// steeringRule returns the entry in the list of steering files that name
// matches, or "", and whether that is a file of instructions.
func steeringRule(name string) (rule string, instructions bool) {
	switch {
	case slices.Contains(steeringNames, name):
		return strings.Clone(name), false
	case slices.Contains(instructionFiles, name):
		agent, rest, _ := strings.Cut(name, ".")
		return strings.ToUpper(agent) + "." + rest, true
	case strings.HasPrefix(name, lintStaged):
		return lintStaged + "*", false
	}
	return "", false
}

// isGitControl lists what, in a git folder, makes git run a program or look
// for one elsewhere.
func isGitControl(name string) bool {
	switch name {
	case "config", "config.worktree", "hooks", "commondir", "gitdir":
		return true
	}
	return false
}

func isSitePackages(name string) bool { return name == "site-packages" || name == "dist-packages" }

// A dependency says how sure it is that a folder holds only installed packages.
type dependency uint8

const (
	notDependency dependency = iota
	// People also keep their own files under such a name.
	likelyDependency
	sureDependency
)

// dependencyOf goes by name alone, since a command could plant a marker file.
func dependencyOf(name string) dependency {
	switch name {
	case "node_modules", "bower_components", "jspm_packages", ".pnpm-store",
		"site-packages", "dist-packages", "__pypackages__", ".venv", ".tox", ".nox":
		return sureDependency
	case "vendor", "venv", "pods", "deps", ".terraform":
		return likelyDependency
	}
	return notDependency
}

// secretFileRule returns the entry in the list of secret files that name
// matches, or "". If there is a test, the file's content must pass it too.
func secretFileRule(name string) (rule string, test ContentTest) {
	name = WithoutBackupSuffix(name)
	switch extension := extensionOf(name); {
	case slices.Contains(secretFiles, name):
		return strings.Clone(name), nil
	case slices.Contains(tokenFiles, name):
		return name + " with a token", holdsToken
	case isDotenv(name):
		return ".env and its variants", nil
	case slices.Contains(secretExtensions, extension):
		return "*" + extension, nil
	case slices.Contains(keyExtensions, extension):
		return "*" + extension + " with a private key", holdsPrivateKey
	case extension == ".json" && hasAnyPrefix(name, "client_secret", "service-account", "service_account", "serviceaccount"):
		return serviceKeyRule, holdsToken
	case extension == "" && hasAnyPrefix(name, "id_rsa", "id_ecdsa", "id_ed25519"):
		return sshKeyRule, holdsPrivateKey
	}
	return "", nil
}

// IsDotenv reports whether a file's name is .env or one of its variants.
func IsDotenv(name string) bool {
	name = WithoutBackupSuffix(Fold(name))
	return isDotenv(name) || name == ".dev.vars"
}

func isDotenv(name string) bool {
	variant, ok := strings.CutPrefix(name, dotenv)
	if ok && variant != "" && !strings.ContainsAny(variant[:1], ".-_") {
		ok = false
	}
	if !ok {
		if variant, ok = strings.CutSuffix(name, dotenv); !ok {
			return false
		}
	} else if isSourceExtension(extensionOf(variant)) {
		return false
	}
	for word := range strings.FieldsFuncSeq(variant, func(r rune) bool { return r == '.' || r == '-' || r == '_' }) {
		switch word {
		case "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults", "schema":
			return false
		}
	}
	return true
}

func isSourceExtension(extension string) bool {
	switch extension {
	case ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".py", ".go", ".rs", ".rb",
		".java", ".kt", ".c", ".h", ".cpp", ".cs", ".md":
		return true
	}
	return false
}

// WithoutBackupSuffix turns the folded name of a backup into that of its original.
func WithoutBackupSuffix(name string) string {
	name = strings.TrimSuffix(name, "~")
	switch extension := extensionOf(name); extension {
	case ".bak", ".old", ".orig":
		return strings.TrimSuffix(name, extension)
	}
	return name
}

func extensionOf(name string) string {
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		return name[dot:]
	}
	return ""
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}
