package oci

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	digestPrefix = "sha256:"
	shortDigits  = 12
	maxRefBytes  = 512
)

// Short returns enough of a digest to name its image.
func Short(digest string) string { return strings.TrimPrefix(digest, digestPrefix)[:shortDigits] }

func isDigest(s string) bool {
	digits, ok := strings.CutPrefix(s, digestPrefix)
	return ok && len(digits) == 64 && strings.Trim(digits, "0123456789abcdef") == ""
}

// IsBareDigest reports whether ref is a digest, or the start of one, with no name. It says nothing of where to pull from.
func IsBareDigest(ref string) bool {
	digits, marked := strings.CutPrefix(ref, digestPrefix)
	return marked || len(digits) >= shortDigits && strings.Trim(digits, "0123456789abcdef") == ""
}

// digestIn returns the digest of NAME@DIGEST or of a bare digest.
func digestIn(ref string) (digest string, ok bool) {
	if digest = ref[strings.LastIndexByte(ref, '@')+1:]; !isDigest(digest) {
		return "", false
	}
	return digest, true
}

// PinnedTo reports whether ref, such as a workspace's NAME@sha256:…, holds that digest.
func PinnedTo(ref, digest string) bool {
	held, ok := digestIn(ref)
	return ok && held == digest
}

func parseReference(ref string) (name.Reference, error) {
	parsed, err := name.ParseReference(ref)
	if _, hasDigest := digestIn(ref); err != nil || len(ref) > maxRefBytes || hasDigest != strings.Contains(ref, "@") ||
		strings.Contains("/"+ref+"/", "/../") || strings.Contains("/"+ref+"/", "//") {
		return nil, fault.Invalid.Errorf("%.100q is not an image's name; write [REGISTRY/]NAME[:TAG] or NAME@sha256:DIGEST, with NAME in lower case", ref)
	}
	return parsed, nil
}

// canonical spells a reference as Docker shows it: with its tag, and without the default registry.
func canonical(ref string) (string, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	return familiar(parsed), nil
}

func familiar(ref name.Reference) string {
	short, ok := strings.CutPrefix(ref.Name(), name.DefaultRegistry+"/")
	if official := strings.TrimPrefix(short, "library/"); ok && !strings.Contains(official, "/") {
		return official
	}
	// A first part that looks like a host would be read as one.
	if again, err := name.ParseReference(short); err != nil || again.Name() != ref.Name() {
		return ref.Name()
	}
	return short
}
