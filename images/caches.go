package images

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A Cache is a package manager's downloads on the host.
type Cache struct {
	Name string
	Dirs []CacheDir
	// Env makes the tool use the cache with the network off.
	Env []string
}

// A CacheDir is one folder to lend copy-on-write.
type CacheDir struct {
	// Destination is the tool's usual place in the workspace's home, wherever
	// the host keeps Source.
	Source, Destination string
	// Hide lists paths inside, relative, that exist and may hold credentials.
	Hide []string
}

// FindCache finds the host's cache for go, npm, pip or cargo, as that tool
// would with these variables. Nothing in the project has a say in that. Call
// Prepare before lending it.
func FindCache(name string, env []string, home, project string) (Cache, error) {
	host := &resolver{home: home, project: project, kinds: map[string]uint32{}}
	var cache Cache
	var fill string
	switch variables := parseEnv(env); name {
	case "go":
		cache, fill = goCache(variables, host), "go mod download"
	case "npm":
		cache, fill = npmCache(variables, host), "npm ci --ignore-scripts"
	case "pip":
		cache, fill = pipCache(variables, home), "pip download -r requirements.txt"
	case "cargo":
		cache, fill = cargoCache(variables, home), "cargo fetch"
	default:
		return Cache{}, noSuchCache(name)
	}

	wanted := cache.Dirs
	cache.Name, cache.Dirs = name, nil
	for _, dir := range wanted {
		found := host.resolve(dir.Source)
		switch source := found.path; {
		case found.inProject:
			return Cache{}, fault.Refused.Errorf("the %s cache is set to %q, which is in the project, where a command could turn it into a link; commands see it there anyway, so leave the cache out", name, source)
		case !host.isDir(source):
		case pathkind.Within(home, source), pathkind.Within(project, source):
			return Cache{}, fault.Refused.Errorf("the %s cache is set to %q, which holds your home folder or the project; give it a folder of its own", name, source)
		default:
			cache.Dirs = append(cache.Dirs, CacheDir{source, dir.Destination, existingIn(source, dir.Hide)})
		}
	}
	if len(cache.Dirs) == 0 {
		return Cache{}, fault.Invalid.Errorf("this machine has no %s cache to lend: %s is not there; run `%s` on the host first, or leave the cache out", name, wanted[0].Source, fill)
	}
	return cache, nil
}

func goCache(env environment, host *resolver) Cache {
	home := host.home
	saved := host.readAssignments(goEnvFile(env, home))
	gopath, _, _ := strings.Cut(cmp.Or(env["GOPATH"], saved["GOPATH"]), ":")
	if !filepath.IsAbs(gopath) {
		gopath = home + "/go"
	}
	inside := home + "/go/pkg/mod"
	return Cache{
		// cache/vcs holds git clones, with the addresses that they came from.
		Dirs: []CacheDir{{env.dir("GOMODCACHE", saved.dir("GOMODCACHE", gopath+"/pkg/mod")), inside, []string{"cache/vcs"}}},
		Env:  []string{"GOMODCACHE=" + inside, "GOPROXY=off"},
	}
}

func npmCache(env environment, host *resolver) Cache {
	home := host.home
	saved := host.readAssignments(home + "/.npmrc")
	setting := func(name string) string {
		variable := "npm_config_" + name
		return cmp.Or(env[variable], env[strings.ToUpper(variable)], saved[name])
	}
	source := expandHome(strings.ReplaceAll(setting("cache"), "${HOME}", home), home)
	if !filepath.IsAbs(source) {
		source = home + "/.npm"
	}
	cache := Cache{
		Dirs: []CacheDir{{Source: source + "/_cacache", Destination: home + "/.npm/_cacache"}},
		Env:  []string{"npm_config_cache=" + home + "/.npm", "npm_config_offline=true"},
	}
	// The cache is keyed by address, so npm must ask for the same one.
	if registry := setting("registry"); registry != "" && !carriesSecret(registry) {
		cache.Env = append(cache.Env, "npm_config_registry="+registry)
	}
	return cache
}

func pipCache(env environment, home string) Cache {
	source := env.dir("PIP_CACHE_DIR", env.dir("XDG_CACHE_HOME", home+"/.cache")+"/pip")
	inside := home + "/.cache/pip"
	cache := Cache{Env: []string{"PIP_CACHE_DIR=" + inside, "PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1"}}
	for _, part := range []string{"/http-v2", "/http", "/wheels"} {
		cache.Dirs = append(cache.Dirs, CacheDir{Source: source + part, Destination: inside + part})
	}
	return cache
}

func cargoCache(env environment, home string) Cache {
	inside := home + "/.cargo"
	source := env.dir("CARGO_HOME", inside)
	return Cache{
		Dirs: []CacheDir{
			{Source: source + "/registry", Destination: inside + "/registry"},
			{Source: source + "/git", Destination: inside + "/git", Hide: []string{"db/*/FETCH_HEAD"}},
		},
		Env: []string{"CARGO_HOME=" + inside, "CARGO_NET_OFFLINE=true"},
	}
}

// readAssignments reads the name=value lines of a tool's settings, unless a
// command could have written them.
func (r *resolver) readAssignments(path string) environment {
	values := environment{}
	found := r.resolve(path)
	if !found.onHost() {
		return values
	}
	for line := range strings.Lines(readHead(found.path, 64<<10)) {
		if name, value, ok := strings.Cut(line, "="); ok {
			values[strings.TrimSpace(name)] = strings.Trim(value, " \t\r\n\"'")
		}
	}
	return values
}

func existingIn(dir string, patterns []string) (relative []string) {
	for _, pattern := range patterns {
		for _, path := range glob(dir, pattern) {
			if _, err := os.Lstat(path); err == nil {
				relative = append(relative, path[len(dir)+1:])
			}
		}
	}
	return relative
}

// CheckCacheNames refuses a name that is no cache's.
func CheckCacheNames(names []string) error {
	for _, name := range names {
		if !slices.Contains(wire.CacheNames, name) {
			return noSuchCache(name)
		}
	}
	return nil
}

func noSuchCache(name string) error {
	return fault.Invalid.Errorf("there is no cache %.100q; choose from %s", name, strings.Join(wire.CacheNames, ", "))
}
