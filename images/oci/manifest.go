package oci

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/koloni-dev/koloni/internal/fault"
)

// A source gives the content that a descriptor names, unchecked. It is a registry or an archive.
type source func(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error)

// open returns content whose reading fails at the end, unless it has d's digest and size.
func (from source) open(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	if !isDigest(d.Digest.String()) {
		return nil, malformed("%.100q is not a sha256 digest", d.Digest)
	}
	content, err := from(ctx, d)
	if err != nil {
		return nil, err
	}
	return &verifier{ReadCloser: content, want: d, hash: sha256.New()}, nil
}

type verifier struct {
	io.ReadCloser
	want v1.Descriptor
	hash hash.Hash
	size int64
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.hash.Write(p[:n])
	v.size += int64(n)
	if v.size > v.want.Size || errors.Is(err, io.EOF) && (v.size != v.want.Size || hex.EncodeToString(v.hash.Sum(nil)) != v.want.Digest.Hex) {
		return 0, mismatch(v.want.Digest.String())
	}
	return n, err
}

func mismatch(digest string) error {
	return fault.Invalid.Errorf("its part %s does not match that digest: it was damaged or changed; get the image again from its maker", digest)
}

func malformed(format string, args ...any) error {
	return fault.Invalid.Errorf("it is not a well-formed image: "+format+"; get or make it again", args...)
}

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return digestPrefix + hex.EncodeToString(sum[:])
}

// readDocument reads and closes a manifest, an index or a configuration.
func readDocument(content io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, maxDocument+1))
	if len(text) > maxDocument {
		return nil, tooLarge("has a manifest or configuration of more than %d MiB", maxDocument>>20)
	}
	return text, err
}

// A recipe is what an image is made from.
type recipe struct {
	digest string
	config config
	layers []layerSource
}

type layerSource struct {
	size int64 // as it is read, or 0 if that is not known
	open func(context.Context) (io.ReadCloser, error)
}

// config is the part of an image's configuration that koloni uses.
type config struct {
	v1.Platform
	Created time.Time `json:"created"`
	Config  struct{ Env []string }
	RootFS  struct {
		DiffIDs []string `json:"diff_ids"`
	}
}

func parseConfig(text []byte, layers int) (c config, err error) {
	if err := json.Unmarshal(text, &c); err != nil {
		return c, malformed("its configuration cannot be read (%w)", err)
	}
	switch ids := c.RootFS.DiffIDs; {
	case layers > MaxLayers:
		return c, tooLarge("has more than %d layers", MaxLayers)
	case c.OS == "" && len(ids) == 0:
		return c, fault.Invalid.Errorf("it is not a container image, but some other artifact; name an image")
	case !runsHere(&c.Platform):
		return c, wrongPlatform([]string{c.String()})
	case len(ids) != layers || slices.ContainsFunc(ids, func(id string) bool { return !isDigest(id) }):
		return c, malformed("its configuration does not give a sha256 digest for each layer")
	}
	// No process can be given these.
	c.Config.Env = slices.DeleteFunc(c.Config.Env, func(v string) bool { return strings.IndexByte(v, '=') < 1 || strings.Contains(v, "\x00") })
	return c, nil
}

// runsHere takes a platform that is not stated for this one.
func runsHere(p *v1.Platform) bool {
	return p == nil || cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, runtime.GOARCH) == runtime.GOARCH
}

func wrongPlatform(offered []string) error {
	return fault.Invalid.Errorf("it is for %.300s, and this machine needs linux/%s; use an image that was built for that",
		cmp.Or(strings.Join(offered, ", "), "no platform"), runtime.GOARCH)
}

// A manifest lists either layers or, if it is an index, other manifests.
type manifest struct {
	Config    *v1.Descriptor
	Layers    []v1.Descriptor
	Manifests []v1.Descriptor
}

// recipe follows a manifest or an index to the image for this machine.
func (from source) recipe(ctx context.Context, text []byte) (r recipe, err error) {
	r.digest = digestOf(text)
	var m manifest
	for indexes := 0; ; indexes++ {
		m = manifest{}
		if err := json.Unmarshal(text, &m); err != nil {
			return r, malformed("its manifest cannot be read (%w)", err)
		}
		if (m.Config == nil) == (m.Manifests == nil) {
			return r, malformed("its manifest is neither OCI's nor Docker's second version")
		} else if m.Config != nil {
			break
		}
		if indexes == maxIndexes {
			return r, tooLarge("has more than %d indexes within each other", maxIndexes)
		}
		next, err := forThisMachine(m.Manifests)
		if err != nil {
			return r, err
		}
		if text, err = readDocument(from.open(ctx, next)); err != nil {
			return r, err
		}
	}
	if text, err = readDocument(from.open(ctx, *m.Config)); err != nil {
		return r, err
	}
	for _, d := range m.Layers {
		r.layers = append(r.layers, layerSource{d.Size, func(ctx context.Context) (io.ReadCloser, error) {
			content, err := from.open(ctx, d)
			if len(d.URLs) > 0 && errors.Is(err, fault.NotFound) {
				err = fault.Invalid.Errorf("its layer %s is kept at another address, which koloni does not follow; use an image that has all its layers", d.Digest)
			}
			return content, err
		}})
	}
	r.config, err = parseConfig(text, len(r.layers))
	return r, err
}

// forThisMachine prefers a manifest that states its platform, and then the variant that asks least of the processor.
func forThisMachine(manifests []v1.Descriptor) (v1.Descriptor, error) {
	var fit []v1.Descriptor
	var offered []string
	for _, d := range manifests {
		if runsHere(d.Platform) {
			fit = append(fit, d)
		} else if d.Platform.OS != "unknown" { // as an attestation has it
			offered = append(offered, d.Platform.String())
		}
	}
	if len(fit) == 0 {
		return v1.Descriptor{}, wrongPlatform(offered)
	}
	rank := func(d v1.Descriptor) string {
		if d.Platform == nil {
			return "\xff"
		}
		return d.Platform.Variant
	}
	return slices.MinFunc(fit, func(a, b v1.Descriptor) int { return cmp.Compare(rank(a), rank(b)) }), nil
}
