package images

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// publicEtc lists what is copied from the host's /etc, for the layouts of
// Debian, Fedora and Arch. A final * matches the rest of a name. No entry
// may lie beneath another, which could be a link.
var publicEtc = []string{
	"ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*",
	"os-release", "lsb-release", "debian_version", "fedora-release", "redhat-release", "arch-release", "alpine-release",
	"localtime", "timezone", "locale.alias", "terminfo", "inputrc", "fonts", "groff", "manpath.config", "man_db.conf",
	"services", "protocols", "rpc", "host.conf", "gai.conf", "mime.types", "magic", "magic.mime",

	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies/back-ends",
	"pki/ca-trust/extracted", "pki/java/cacerts", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
	"pki/tls/certs/ca-bundle.crt", "pki/tls/certs/ca-bundle.trust.crt", "pki/tls/certs/ca-certificates.crt",

	"java*", "python3*", "maven/m2.conf", "maven/logging", "m2.conf",
}

const maxPublicFileBytes = 8 << 20

// findPublic returns the paths in publicEtc that etc may have, relative to it.
func findPublic(etc string) (paths []string) {
	var names []string
	if dir, err := openPlain(etc, 0); err == nil {
		names, _ = dir.Readdirnames(0)
		dir.Close()
	}
	for _, pattern := range publicEtc {
		if start, wild := strings.CutSuffix(pattern, "*"); wild {
			for _, name := range names {
				if strings.HasPrefix(name, start) {
					paths = append(paths, name)
				}
			}
		} else if top, _, _ := strings.Cut(pattern, "/"); slices.Contains(names, top) {
			paths = append(paths, pattern)
		}
	}
	slices.Sort(paths)
	return paths
}

// copyPublic copies links, and the files that every user of the host can read.
func copyPublic(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || info.Mode()&0o004 == 0 {
		return unlessAbsent(err)
	}
	switch name := info.Name(); {
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return unlessAbsent(err)
		}
		return os.Symlink(target, to)
	case info.IsDir():
		if err := os.Mkdir(to, 0o755); err != nil {
			return err
		}
		for _, entry := range listDir(from) {
			if err := copyPublic(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
				return err
			}
		}
		return nil
	// Java keeps passwords for its proxy and its management port in these two.
	case !info.Mode().IsRegular(), info.Size() > maxPublicFileBytes, name == "net.properties", name == "jmxremote.password":
		return nil
	}
	content, err := os.ReadFile(from)
	if err != nil || bytes.Contains(content, []byte("PRIVATE KEY-----")) {
		return unlessAbsent(err)
	}
	return os.WriteFile(to, content, 0o644)
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
