package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/ci/kube"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const onKubernetes = "kubernetes"

// kubeFlags say where turns run.
type kubeFlags struct {
	on      string
	options kube.Options
}

func (f *kubeFlags) register(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&f.on, "on", "local", "run each turn on `PLACE`: local, or kubernetes for a Job")
	flags.StringVar(&o.Context, "kube-context", "", "use the kubeconfig's context `NAME` (default: its current one)")
	flags.StringVar(&o.Namespace, "namespace", "", "make Jobs in the namespace `NAME` (default: the context's)")
	flags.StringVar(&o.Image, "pod-image", "", "the pods' `IMAGE`, with this version of koloni and your tools")
	flags.StringVar(&o.CPU, "pod-cpu", "500m", "the `QUANTITY` of processor that a pod asks for")
	flags.StringVar(&o.Memory, "pod-memory", "2Gi", "the `QUANTITY` of memory that a pod gets")
	flags.StringVar(&o.Disk, "pod-disk", "8Gi", "the `QUANTITY` of disk that a pod gets")
	flags.DurationVar(&o.Wait, "pod-wait", 30*time.Minute, "let a pod wait for room for `DURATION`")
	complete(cmd, "on", oneOf("local", onKubernetes))
	for _, name := range kubeFlagNames() {
		complete(cmd, name, cobra.NoFileCompletions)
	}
}

func kubeFlagNames() []string {
	return []string{"kube-context", "namespace", "pod-image", "pod-cpu", "pod-memory", "pod-disk", "pod-wait"}
}

func (f *kubeFlags) check(cmd *cobra.Command) error {
	if f.on != "local" && f.on != onKubernetes {
		return usageError(cmd, "--on takes local or kubernetes, and not %q", f.on)
	}
	for _, name := range kubeFlagNames() {
		// An unset shell variable must not choose another cluster.
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usageError(cmd, "--%s was given an empty value", name)
		} else if flag.Changed && f.on != onKubernetes {
			return usageError(cmd, "--%s is only for --on kubernetes", name)
		}
	}
	if f.on != onKubernetes {
		return nil
	} else if err := f.options.Check(); err != nil {
		return usageError(cmd, "%v", err)
	}
	return nil
}

// withRunner calls use with the Runner that --on names. o must have seen the project.
func (f *kubeFlags) withRunner(ctx context.Context, o *orchestrator.Orchestrator, use func(ci.Runner) error) error {
	if f.on != onKubernetes {
		runner := ci.Local(o)
		runner.Daemons = daemonsInEnv()
		return use(runner)
	}
	host, err := o.HostPrograms()
	if err != nil {
		return err
	}
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	f.options.Version = currentVersion()
	f.options.OnWait = func(text string) {
		log := report.Log(os.Stderr)
		defer log.Close()
		fmt.Fprint(log, message(text))
	}
	cluster, err := kube.Connect(ctx, f.options, host)
	if err != nil {
		return err
	}
	runner := ci.Adopting(o, cluster)
	defer runner.Close()
	return use(runner)
}

// newCIPodCommand is what a pod runs: first to wait, and then through exec for its turn.
func newCIPodCommand() *cobra.Command {
	return &cobra.Command{
		Use: kube.PodCommand, Hidden: true, Args: atMost(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return kube.Wait()
			}
			return kube.Serve(os.Stdin, os.Stdout, currentVersion(), runParcel)
		},
	}
}

func runParcel(ctx context.Context, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error) {
	dirs, err := config.FindDirs()
	if err != nil {
		return wire.TaskReport{}, err
	}
	o, err := orchestrator.New(orchestrator.Options{Dirs: dirs})
	if err != nil {
		return wire.TaskReport{}, err
	}
	defer o.Close()
	return ci.RunParcel(ctx, o, os.Getenv("HOME"), parcel, into)
}
