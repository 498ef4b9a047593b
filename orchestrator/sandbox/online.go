package sandbox

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/netpolicy"
)

// Online is what tools need in order to use the network that they are granted.
type Online struct {
	// Authority is the one under which their HTTPS ends.
	Authority *x509.Certificate
	// Tunnels says that they may meet real certificates too.
	Tunnels bool
	Presets []images.Preset
}

// A trustFolder holds the files by which containers trust this process's authority.
type trustFolder struct {
	mu    sync.Mutex
	claim *claim
}

func (f *trustFolder) path(state string) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.claim == nil {
		parent := filepath.Join(state, "trust")
		for _, old := range abandonedClaims(parent) {
			_ = old.remove() // it holds no secret, and the next process tries again
		}
		var err error
		if f.claim, err = newClaim(parent); err != nil {
			return "", fmt.Errorf("make a folder for koloni's certificate: %w", err)
		}
	}
	return f.claim.dir, nil
}

// Close removes it.
func (f *trustFolder) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.claim != nil {
		_ = f.claim.remove() // as in path
		f.claim = nil
	}
}

// forNetwork returns the mounts and variables for online.
func (h *Host) forNetwork(image *images.Image, rules *Rules, online *Online) (mounts []specs.Mount, env []string, err error) {
	if online == nil {
		return nil, nil, nil
	}
	dir, err := h.trust.path(h.dirs.State)
	if err != nil {
		return nil, nil, err
	}
	if mounts, env, err = image.Trust(dir, online.Authority, online.Tunnels, rules.Network.CAFiles); err != nil {
		return nil, nil, err
	}
	for _, preset := range online.Presets {
		mounts, env = slices.Concat(mounts, preset.Mounts), slices.Concat(env, preset.Env)
	}
	return mounts, env, nil
}

// forMirrors returns the mounts and variables of the presets that are not granted now, but whose packages
// are at hand. Without them a tool would take its public registry, and cargo would not know those packages.
func (h *Host) forMirrors(rules *Rules, project string, wants Wants, caches []string) (mounts []specs.Mount, env []string) {
	for _, name := range wire.Presets {
		granted := wants.Online != nil && slices.ContainsFunc(wants.Online.Presets, func(p images.Preset) bool { return p.Name == name })
		if granted || !slices.Contains(wants.Mirrors, name) && !slices.Contains(caches, name[1:]) {
			continue
		}
		// A mistake in the tool's settings is told when the preset is granted.
		if preset, err := images.FindPreset(name, wants.HostEnv, rules.Home, project, h.dirs.Cache); err == nil {
			mounts, env = append(mounts, preset.Mounts...), append(env, preset.Env...)
		}
	}
	return mounts, env
}

// Mirrors returns the presets that the workspace has ever been granted, and counts those of online among them.
func (w *Workspace) Mirrors(online *Online) []string {
	file := filepath.Join(w.dir, "presets")
	kept, _ := os.ReadFile(file) // At first there is none.
	names := strings.Fields(string(kept))
	known := len(names)
	for _, preset := range cmp.Or(online, &Online{}).Presets {
		if !slices.Contains(names, preset.Name) {
			names = append(names, preset.Name)
		}
	}
	if len(names) > known && os.MkdirAll(w.dir, 0o700) == nil {
		_ = os.WriteFile(file, []byte(strings.Join(names, "\n")), 0o600) // If it is lost, the next grant writes it again.
	}
	return names
}

// ConnectTo has gateway serve the workspace's network. Call it before any other method.
func (w *Workspace) ConnectTo(gateway *netpolicy.Gateway) { w.gateway = gateway }

// Listen takes connections at a free port of a retained workspace's loopback, where nothing of the host's can connect.
func (w *Workspace) Listen(ctx context.Context) (net.Listener, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.openSpace(ctx); err != nil {
		return nil, err
	} else if err := w.attach(ctx); err != nil { // whose ports come first
		return nil, err
	}
	return w.space.Network().Listen(ctx, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0))
}

// attach needs w.mu, and an open Space.
func (w *Workspace) attach(ctx context.Context) error {
	if w.gateway == nil || w.attached {
		return nil
	}
	if err := w.gateway.Attach(ctx, w.space.Network()); err != nil {
		w.gateway.Detach()
		return err
	}
	w.attached = true
	return nil
}
