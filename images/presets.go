package images

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/pelletier/go-toml/v2"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

// Where the tools download from unless they are told otherwise.
const (
	publicGoProxy     = "https://proxy.golang.org,direct"
	publicGoSumDB     = "sum.golang.org"
	publicNpmRegistry = "https://registry.npmjs.org/"
	publicPipIndex    = "https://pypi.org/simple"
	publicCargoIndex  = "sparse+https://index.crates.io/"
)

// companionOf returns the other host that a public registry's users need.
// Go's proxy has none here: it sends large files to a storage service on which
// anybody can keep files and read who asks for them.
func companionOf(host string) string {
	switch host {
	case "registry.npmjs.org":
		return "registry.yarnpkg.com"
	case "pypi.org":
		return "files.pythonhosted.org"
	case "index.crates.io":
		return "static.crates.io"
	}
	return ""
}

// PresetOfPublic returns the preset whose tool goes to host unless it is told otherwise, or "".
func PresetOfPublic(host string) string {
	for _, public := range [...]struct{ preset, address string }{
		{"@go", publicGoProxy}, {"@go", "//" + publicGoSumDB}, {"@npm", publicNpmRegistry}, {"@pip", publicPipIndex}, {"@cargo", publicCargoIndex},
	} {
		_, rest, _ := strings.Cut(public.address, "//")
		if name := rest[:strings.IndexAny(rest+"/", "/,")]; host != "" && (host == name || host == companionOf(name)) {
			return public.preset
		}
	}
	return ""
}

// A Preset is where one package manager downloads from.
type Preset struct {
	// Name is one of wire.Presets.
	Name string
	// Hosts holds HOST[:PORT], sorted.
	Hosts []string
	// Env and Mounts make the tool inside use the same hosts, and hold no
	// credential. Env goes after a Cache's, whose offline mode it ends.
	Env    []string
	Mounts []specs.Mount
}

// FindPreset reads the person's own settings for a name in wire.Presets, and
// keeps the files that it makes in cacheDir. Nothing in the project has a say.
func FindPreset(name string, env []string, home, project, cacheDir string) (Preset, error) {
	f := &presetFinder{view: newView(HostOptions{Home: home, Project: project, CacheDir: cacheDir}), Preset: Preset{Name: name}, env: parseEnv(FilterEnv(env))}
	switch name {
	case "@go":
		f.findGo()
	case "@npm":
		f.findNpm()
	case "@pip":
		f.findPip()
	case "@cargo":
		f.findCargo()
	default:
		return Preset{}, fault.Invalid.Errorf("there is no preset called %.100q; the presets are %s", name, strings.Join(wire.Presets, ", "))
	}
	if f.err != nil {
		return Preset{}, f.err
	}
	slices.Sort(f.Hosts)
	slices.Sort(f.Env)
	f.Hosts = slices.Compact(f.Hosts)
	return f.Preset, nil
}

// A presetFinder collects a Preset.
type presetFinder struct {
	*view
	Preset
	env environment
	err error
}

// grant adds the host of a clean address. setting says where that is from.
func (f *presetFinder) grant(setting, address string) {
	u, err := url.Parse(strings.TrimPrefix(address, "sparse+"))
	if err == nil && u.Scheme != "https" && u.Scheme != "http" {
		return
	}
	var host hosts.Pattern
	if err == nil {
		host, err = hosts.ParsePattern(u.Host)
	}
	if err != nil || host.Below || address == unusableAddress {
		f.err = fault.Invalid.Errorf("%s cannot use your setting %s, which is no plain address; write it as https://HOST/PATH, with no variable outside its password, or name the hosts instead of %[1]s", f.Name, setting)
		return
	}
	if host.Port == 443 || host.Port == 80 {
		host.Port = 0
	}
	f.Hosts = append(f.Hosts, host.String())
	if companion := companionOf(host.String()); companion != "" {
		f.Hosts = append(f.Hosts, companion)
	}
}

// set gives a variable to the tool inside, unless it is empty.
func (f *presetFinder) set(name, value string) {
	if value != "" {
		f.Env = append(f.Env, name+"="+value)
	}
}

// place shows a generated file. Unlike a variable, it gives way to the
// project's own settings, as the person's file does.
func (f *presetFinder) place(destination, content string) {
	dir, name := filepath.Join(f.cacheDir, "presets", nameFor(destination, content)), filepath.Base(destination)
	if err := ensureFolder(dir, func(draft string) error { return os.WriteFile(filepath.Join(draft, name), []byte(content), 0o644) }); err != nil {
		f.err = fault.Unavailable.Errorf("cannot write the settings for %s in %s: %w; free some space there", f.Name, dir, err)
	}
	f.Mounts = append(f.Mounts, bind.ReadOnly(filepath.Join(dir, name), destination))
}

func (f *presetFinder) placeTOML(destination string, settings any) {
	content, _ := toml.Marshal(settings) // tables of strings cannot fail
	f.place(destination, string(content))
}

// readTOML never quotes the file, which may hold a token.
func (f *presetFinder) readTOML(path string, into any) {
	if toml.Unmarshal([]byte(f.readSettings(path)), into) != nil {
		f.err = fault.Invalid.Errorf("%s cannot read %s, which has a mistake; mend it, or name the hosts instead of %[1]s", f.Name, path)
	}
}

// program returns where the first program of this name on PATH really is.
func (f *presetFinder) program(name string) string {
	for _, dir := range f.env.path() {
		if found := f.resolve(filepath.Join(dir, name)); found.onHost() {
			return found.path
		}
	}
	return ""
}

// systemFile returns a path in the folder that a program was installed in, if
// that is the system's. Any other may be a project in which an agent has worked.
func (f *presetFinder) systemFile(program, path string) string {
	if found := f.program(program); pathkind.Within(found, "/usr") {
		return filepath.Join(found, "../..", path)
	}
	return ""
}
