package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// proposeWithImage is for macOS, whose programs and packages are of no use in a container.
func proposeWithImage(p survey) string {
	image, preset, setup := p.linuxImage()
	tools := fmt.Sprintf("# The Linux image that commands run in.\nimage = %q", image)
	if preset == "@cargo" {
		tools += "\n# The image's own is read-only.\nenv = [\"CARGO_HOME=/tmp/cargo\"]"
	}
	text := p.proposal(tools)
	if len(setup) == 0 {
		return text
	}
	return text + fmt.Sprintf("\n[workspace]\n# What installs the dependencies in a new workspace, and the hosts that it may fetch from.\n%s\n%s\n",
		listOrExample("setup", setup, ""), listOrExample("net", []string{preset}, ""))
}

// linuxImage goes by the first language that the project has a manifest of. The setup needs the network preset.
func (p survey) linuxImage() (image, preset string, setup []string) {
	switch {
	case p.has("go.mod", "go.work"):
		return "golang:" + p.version(`(?m)^(?:go +|toolchain +go)(1\.\d{1,3})\b`, "1", "go.mod", "go.work"), "@go", []string{"go mod download"}
	case p.has("package.json"):
		pinned := p.version(`(?m)^v?(\d\d)\b`, "", ".nvmrc", ".node-version")
		// An open range, such as >=14, is met by the current release.
		return "node:" + cmp.Or(pinned, p.version(`"node"\s*:\s*"[\^~]?(\d\d)\b`, "lts", "package.json")), "@npm", []string{p.nodeInstall()}
	case p.has(pythonManifests...):
		pinned := p.version(`(?m)^(3\.\d\d?)\b`, "", ".python-version")
		return "python:" + cmp.Or(pinned, p.version(`requires-python\s*=\s*["'](?:==|~=)\s*(3\.\d\d?)\b`, "3", "pyproject.toml")), "@pip", p.pythonInstall()
	case p.has("Cargo.toml"):
		return "rust:1", "@cargo", []string{"cargo fetch"}
	}
	return "debian:stable", "", nil
}

// version returns the digits of pattern's last match in the files, or else otherwise.
func (p survey) version(pattern, otherwise string, files ...string) string {
	if all := regexp.MustCompile(pattern).FindAllStringSubmatch(p.read(files...), -1); all != nil {
		return all[len(all)-1][1]
	}
	return otherwise
}

// nodeInstall fetches the package managers that the image lacks.
func (p survey) nodeInstall() string {
	switch {
	case p.has("pnpm-lock.yaml"):
		return "npx --yes pnpm install --frozen-lockfile"
	case p.has("yarn.lock"):
		return "yarn install --frozen-lockfile"
	case p.has("bun.lock", "bun.lockb"):
		return "npx --yes bun install --frozen-lockfile"
	case p.has("package-lock.json", "npm-shrinkwrap.json"):
		return "npm ci"
	}
	return "npm install --no-package-lock"
}

// pythonInstall fills the workspace's home, since the image is read-only.
func (p survey) pythonInstall() (lines []string) {
	for _, file := range []string{"requirements.txt", "requirements-dev.txt"} {
		if p.has(file) {
			lines = append(lines, "pip install --user -r "+file)
		}
	}
	if p.has("setup.py") || strings.Contains(p.read("pyproject.toml"), "[project]") {
		lines = append(lines, "pip install --user -e .")
	}
	return lines
}
