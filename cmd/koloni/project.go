package main

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

func projectFlag(cmd *cobra.Command, value *string) {
	cmd.PersistentFlags().StringVar(value, "project", "", "the project's folder `DIR` (default: the git top level, or else this folder)")
	cobra.CheckErr(cmd.MarkPersistentFlagDirname("project"))
}

// narrowingFlag is --project for a command that covers every project without it.
func narrowingFlag(cmd *cobra.Command, value *string) {
	projectFlag(cmd, value)
	cmd.PersistentFlags().Lookup("project").Usage = "only the project in `DIR` (default: all)"
}

// narrowTo returns the project that a narrowingFlag names, or "".
func narrowTo(flag string) (project string, err error) {
	if flag != "" {
		project, _, err = findProject(flag)
	}
	return project, err
}

// findProject returns the project that the flag names, or else the one around
// the current folder. It also returns where a command should start in it.
func findProject(flag string) (project, cwd string, err error) {
	cwd, err = syscall.Getwd() // os.Getwd would keep the links in $PWD
	if flag == "" {
		if err != nil {
			return "", "", fault.Invalid.Errorf("cannot find the current folder (%w). Change to the project, or pass --project DIR", err)
		}
		project, err = mounts.FindProject(cwd, os.Getenv("HOME"))
		return project, cwd, err
	}
	if !filepath.IsAbs(flag) && cwd != "" {
		flag = cwd + "/" + flag // Join would undo a ".." before the links are followed.
	}
	if project, err = filepath.EvalSymlinks(flag); err != nil {
		return "", "", fault.Invalid.Errorf("cannot use --project: %w. Name a folder that exists", err)
	}
	if inside, err := filepath.Rel(project, cwd); err != nil || !filepath.IsLocal(inside) {
		cwd = project
	}
	return project, cwd, nil
}
