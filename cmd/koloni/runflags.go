package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

type runFlags struct {
	workspace               string
	project, engine, image  string
	env, read, write, cache []string
	timeout, memory, pids   string
	network                 networkFlags
	secrets                 []string
}

func (f *runFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SetInterspersed(false) // What follows the program is the program's.
	projectFlag(cmd, &f.project)
	flags.StringArrayVar(&f.env, "env", nil, "pass your variable `NAME`, or set NAME=VALUE")
	flags.StringArrayVar(&f.read, "read", nil, "show `PATH` read-only")
	flags.StringArrayVar(&f.write, "write", nil, "open a protected or outside `PATH` for writing")
	flags.StringSliceVar(&f.cache, "cache", nil, "lend your package cache `NAME`, copy-on-write: "+strings.Join(wire.CacheNames, ", "))
	flags.StringVar(&f.timeout, "timeout", "", "stop the command after `DURATION`, such as 30s")
	flags.StringVar(&f.memory, "memory", "", "limit its memory to `SIZE`, such as 512m")
	flags.StringVar(&f.pids, "pids", "", "limit it to `N` processes and threads")
	flags.StringVar(&f.engine, "engine", "", "the container engine `NAME`: "+strings.Join(wire.Engines, ", "))
	flags.StringVar(&f.image, "image", "", "run in the image `REF`, such as node:24, or host for this machine's programs")
	f.network.register(cmd)
	flags.StringArrayVar(&f.secrets, "secret", nil, "lend your variable `NAME` by value, or as NAME@HOST for that host alone")
	flags.StringVarP(&f.workspace, "workspace", "w", "", "work on the branch workspace `NAME`, which is made on first use")

	complete(cmd, "secret", completeVariables)
	complete(cmd, "env", completeVariables)
	complete(cmd, "cache", oneOf(wire.CacheNames...))
	complete(cmd, "timeout", oneOf("30s", "5m", "1h"))
	complete(cmd, "memory", oneOf("512m", "2g", "8g"))
	complete(cmd, "pids", oneOf("256", "1024"))
	complete(cmd, "engine", oneOf(wire.Engines...))
	complete(cmd, "workspace", completeBranchNames)
	complete(cmd, "image", completeImages)
}

// daemonsInEnv passes on DOCKER_HOST and its like, because a controller cannot see the caller's environment.
func daemonsInEnv() map[string]string {
	addresses := map[string]string{}
	for _, engine := range []string{wire.EngineDocker, wire.EngineContainerd} {
		if address := os.Getenv(wire.AddressVariable(engine)); address != "" {
			addresses[engine] = address
		}
	}
	return addresses
}

func completeImages(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	names := []string{wire.HostImage}
	_ = with(openBackend, func(b backend) error { // failing that, there is only the host
		images, err := b.Images(cmd.Context())
		for _, image := range images {
			names = append(names, image.Names...)
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}

func completeVariables(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var names []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// grants reads the flags. The settings' variables are looked up here too,
// because a controller cannot see the caller's environment.
func (f *runFlags) grants(settings *config.Settings) (grants wire.Grants, err error) {
	if err := f.network.addTo(&grants); err != nil {
		return grants, err
	}
	if grants.Secrets, err = lentSecrets(f.secrets, settings.Secrets); err != nil {
		return grants, err
	}
	if err := orchestrator.CheckGrants(wire.Grants{Secrets: grants.Secrets}); err != nil {
		return grants, fault.Invalid.Errorf("--secret: %w", err)
	}
	if grants.Env, err = f.variables(settings.Env, grants.Secrets); err != nil {
		return grants, err
	}
	if grants.Read, err = absolutePaths("read", f.read); err != nil {
		return grants, err
	}
	for _, path := range grants.Read {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return grants, fault.Invalid.Errorf("--read %q: there is no such file or folder. Check the spelling", path)
		}
	}
	if grants.Write, err = absolutePaths("write", f.write); err != nil {
		return grants, err
	}
	if err := images.CheckCacheNames(f.cache); err != nil {
		return grants, err
	}
	grants.Cache = f.cache
	return grants, f.limits(&grants)
}

func (f *runFlags) variables(settingsEnv []string, secrets []wire.Secret) (map[string]string, error) {
	env := map[string]string{}
	for _, name := range settingsEnv {
		if value, set := os.LookupEnv(name); set && !isSecret(name, secrets) {
			env[name] = value
		}
	}
	for _, variable := range f.env {
		name, value, set := strings.Cut(variable, "=")
		if name == "" {
			return nil, fault.Invalid.Errorf("--env needs a name. Write --env NAME or --env NAME=VALUE")
		}
		if isSecret(name, secrets) {
			return nil, fault.Invalid.Errorf("%s is lent as a secret, by a flag or the settings, so --env cannot pass it too. Leave out the --env", name)
		}
		if !set {
			if value, set = os.LookupEnv(name); !set {
				return nil, fault.Invalid.Errorf("--env %s: you have no such variable. Export it, or write --env %[1]s=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}

func (f *runFlags) limits(grants *wire.Grants) (err error) {
	if f.timeout != "" {
		timeout, err := time.ParseDuration(f.timeout)
		if err != nil || timeout <= 0 || timeout > wire.LongestTime {
			return fault.Invalid.Errorf("--timeout %q is not a time above zero and within a year. Write it like 30s, 5m or 2h", f.timeout)
		}
		grants.TimeoutS = timeout.Seconds()
	}
	if f.memory != "" {
		if grants.MemoryBytes, err = config.ParseBytes(f.memory); err != nil || grants.MemoryBytes <= 0 {
			return fault.Invalid.Errorf("--memory %q is not a size above zero. Write it like 512m or 2g", f.memory)
		}
	}
	if f.pids != "" {
		if grants.Pids, err = strconv.ParseInt(f.pids, 10, 64); err != nil || grants.Pids <= 0 {
			return fault.Invalid.Errorf("--pids %q is not a number above zero. Write it like 256", f.pids)
		}
	}
	return nil
}

func absolutePaths(flag string, paths []string) (absolute []string, err error) {
	for _, path := range paths {
		// An unset shell variable must not open the current folder.
		if path == "" {
			return nil, fault.Invalid.Errorf("--%s was given an empty path. Name a file or a folder", flag)
		}
		if !filepath.IsAbs(path) {
			cwd, err := syscall.Getwd() // From $PWD, ".." could lead elsewhere than it does for ls.
			if err != nil {
				return nil, fault.Invalid.Errorf("--%s %s: cannot find the current folder (%w). Give an absolute path", flag, path, err)
			}
			path = filepath.Join(cwd, path)
		}
		absolute = append(absolute, path)
	}
	return absolute, nil
}
