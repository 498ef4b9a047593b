// Package bind spells the bind mounts that containers are made of.
package bind

import "github.com/opencontainers/runtime-spec/specs-go"

// Writable shows source, and the mounts below it, at destination.
func Writable(source, destination string) specs.Mount {
	return mount(source, destination, "rbind", "rw")
}

// ReadOnly is Writable without the right to write.
func ReadOnly(source, destination string) specs.Mount {
	return mount(source, destination, "rbind", "ro")
}

// Cover hides destination behind standIn. If that is a device, it cannot be opened.
func Cover(standIn, destination string) specs.Mount {
	return mount(standIn, destination, "bind", "ro", "noexec")
}

func mount(source, destination string, options ...string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: destination, Options: append(options, "nosuid", "nodev", "rprivate")}
}
