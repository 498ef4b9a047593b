package wire

import "strings"

// The engines.
const (
	// EngineAuto is the native one where that works, and else docker.
	EngineAuto       = "auto"
	EngineNative     = "native"
	EngineDocker     = "docker"
	EngineContainerd = "containerd"
)

// Engines lists them.
var Engines = []string{EngineAuto, EngineNative, EngineDocker, EngineContainerd}

// HostImage is the machine's own programs.
const HostImage = "host"

// AddressVariable returns the name of the variable that says where an engine's daemon is.
func AddressVariable(engine string) string {
	if engine == EngineContainerd {
		return "CONTAINERD_ADDRESS"
	}
	return "DOCKER_HOST"
}

// RunsOn reports whether w has this engine and image. An empty one is any, and an image's digest may be left out.
func (w Workspace) RunsOn(engine, image string) bool {
	return (engine == "" || engine == EngineAuto || engine == w.Engine) && (image == "" || image == w.Image || strings.HasPrefix(w.Image, image+"@"))
}
