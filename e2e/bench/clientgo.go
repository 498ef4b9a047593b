package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// noKubernetes stands in for the only file that imports package kube.
const noKubernetes = `package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/orchestrator"
)

type kubeFlags struct{}

func (kubeFlags) register(*cobra.Command)    {}
func (kubeFlags) check(*cobra.Command) error { return nil }
func (kubeFlags) withRunner(_ context.Context, o *orchestrator.Orchestrator, use func(ci.Runner) error) error {
	return use(ci.Local(o))
}
func newCIPodCommand() *cobra.Command { return &cobra.Command{Use: "none"} }
`

// clientGo builds koloni with it and without, so it needs Go, and the source as the current folder.
func (b *bench) clientGo() string {
	dir, project := b.newFolder(), b.smallProject()
	write(dir+"/stub.go", noKubernetes)
	write(dir+"/without.json", string(must(json.Marshal(map[string]any{"Replace": map[string]string{must(filepath.Abs("cmd/koloni/cikube.go")): dir + "/stub.go"}}))))
	write(dir+"/with.json", "{}")
	run := func(variant string) subject {
		binary := dir + "/" + variant
		program("", append(os.Environ(), "CGO_ENABLED=0"), "go", "build", "-trimpath", "-tags", "grpcnotrace", "-overlay", binary+".json", "-o", binary, "./cmd/koloni")()
		return program(project, b.install().env, binary, "run", "--", "true")
	}
	with, without := medianTimes(b.samples, run("with"), run("without"))
	return fmt.Sprintf("%+.2f ms (%.2f against %.2f)", with-without, with, without)
}
