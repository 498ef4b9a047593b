package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestOnMacOSInitProposesAnImageAndASetup(t *testing.T) {
	type files = map[string]string
	for want, project := range map[string]files{
		"debian:stable [] []":                                         {},
		"golang:1.26 [go mod download] [@go]":                         {"go.mod": "\ufeffmodule made-up\r\n\r\ngo 1.24.1\r\ntoolchain go1.26.2\r\n", "package.json": "{}"},
		"golang:1 [go mod download] [@go]":                            {"go.mod": "go made-up"},
		"node:22 [npm ci] [@npm]":                                     {"package.json": `{"engines": {"node": "^20.1"}}`, ".nvmrc": "v22.3.0\n", "package-lock.json": ""},
		"node:20 [yarn install --frozen-lockfile] [@npm]":             {"package.json": `{"engines": {"node": "20.x\"made-up"}}`, "yarn.lock": ""},
		"node:lts [npm install --no-package-lock] [@npm]":             {"package.json": `{"engines": {"node": ">=14"}}`},
		"python:3.12 [pip install --user -r requirements.txt] [@pip]": {"requirements.txt": "made-up", ".python-version": "3.12.4\n"},
		"python:3.11 [pip install --user -e .] [@pip]":                {"pyproject.toml": "[project]\nrequires-python = '~=3.11.0'"},
		"python:3 [] []":                                              {"pyproject.toml": "[tool.ruff]"},
		"rust:1 [cargo fetch] [@cargo]":                               {"Cargo.toml": ""},
	} {
		d := newDesk(t, "")
		for name, content := range project {
			write(t, d.project+"/"+name, content)
		}
		content := proposeWithImage(survey(d.project))
		must(t, createProjectFile(d.project, content))
		proposal, _, err := ingredients{person: Defaults(), file: snapshot{true, content}}.describe(d.project)
		must(t, err)
		_, err = d.Trust(wire.TrustDecision{Project: d.project, Digest: proposal.Digest})
		must(t, err)
		s := d.inForce()
		if got := fmt.Sprintf("%s %v %v", s.Image, s.Workspace.Setup, s.Workspace.Grants.Net); got != want || len(s.Cache) > 0 || strings.Contains(content, "made-up") {
			t.Errorf("want %q, got %q from %s", want, got, content)
		}
	}
}
