package images

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
)

// One mount covers the system's folder of certificates, which on Debian holds
// both its bundle and Java's store. Go and GnuTLS read every file in it, too.
const (
	systemTrustFolder = "/etc/ssl/certs"
	// spareTrustFolder serves where the system's is a link, or missing.
	spareTrustFolder = "/etc/koloni/trust"

	bundleName   = "ca-certificates.crt"
	extrasName   = "koloni.pem" // for tools that add a file to roots of their own
	keystoreName = "koloni.jks"
	wgetrcName   = "wgetrc"
)

// systemBundles are where Debian, Fedora, Arch, Alpine and SUSE keep their roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/ca-bundle.crt", "/etc/ssl/cert.pem",
	"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem",
}

// Trust returns the mounts and variables by which tools inside trust authority.
// They trust nothing else, unless withPublicRoots adds the system's roots and
// the certificates in caFiles. It writes into dir, which is absolute, free of
// links, and the caller's to remove. Any calls may share a dir, also at once.
func (i *Image) Trust(dir string, authority *x509.Certificate, withPublicRoots bool, caFiles []string) (mounts []specs.Mount, env []string, err error) {
	plan := i.trustPlan()
	inputs := []string{i.Rootfs, string(authority.Raw), strings.Join(slices.Concat(plan.bundles, plan.keystores), "\x00")}
	extras := [][]byte{authority.Raw}
	if withPublicRoots {
		for _, path := range caFiles {
			certificates, err := upstream.ReadCAFile(path)
			if err != nil {
				return nil, nil, err
			}
			for _, certificate := range certificates {
				extras = append(extras, certificate.Raw)
			}
		}
		inputs = append(inputs, "public roots", string(slices.Concat(extras...)))
	}
	dir = filepath.Join(dir, nameFor(inputs...))
	err = ensureFolder(dir, func(draft string) error {
		all := extras
		if withPublicRoots && len(plan.bundles) > 0 {
			all = appendCertificates(slices.Clip(extras), i.read(plan.bundles[0]))
		}
		return plan.write(draft, all, extras)
	})
	if err != nil {
		return nil, nil, fault.Unavailable.Errorf("cannot write the certificates for containers in %s: %w; free some space there", dir, err)
	}
	return plan.mounts(dir), plan.env(parseEnv(i.Env)), nil
}

// A trustPlan says where a container has what is replaced. Its paths are
// those inside, without links, except that those in folder may end in one.
type trustPlan struct {
	folder             string
	bundles, keystores []string
}

func (i *Image) trustPlan() trustPlan {
	i.planOnce.Do(func() {
		i.plan.folder = spareTrustFolder
		if i.follow(systemTrustFolder) == systemTrustFolder && isDir(i.Rootfs+systemTrustFolder) {
			i.plan.folder = systemTrustFolder
		}
		i.plan.bundles = i.findFiles(systemBundles, i.plan.folder)
		i.plan.keystores = i.findFiles(i.javaKeystores(), i.plan.folder)
	})
	return i.plan
}

// replacements yields each path that is replaced, and the name of the file that takes its place.
func (p trustPlan) replacements(yield func(path, name string) bool) {
	for n, path := range slices.Concat(p.bundles, p.keystores) {
		name := bundleName
		if n >= len(p.bundles) {
			name = keystoreName
		}
		if !yield(path, name) {
			return
		}
	}
}

func (p trustPlan) write(dir string, all, extras [][]byte) error {
	for name, content := range map[string][]byte{
		bundleName: encodePEM(all), extrasName: encodePEM(extras), keystoreName: encodeKeystore(all), chromiumTrustName: chromiumTrust(extras),
		wgetrcName: []byte("ca_certificate = " + p.folder + "/" + bundleName + "\n"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	for path, name := range p.replacements {
		if rest, covered := strings.CutPrefix(path, p.folder+"/"); covered && rest != name {
			link := filepath.Join(dir, rest)
			if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
				return err
			}
			if err := os.Symlink(strings.Repeat("../", strings.Count(rest, "/"))+name, link); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p trustPlan) mounts(dir string) []specs.Mount {
	mounts := []specs.Mount{bind.ReadOnly(dir, p.folder)}
	for path, name := range p.replacements {
		if !pathkind.Within(path, p.folder) {
			mounts = append(mounts, bind.ReadOnly(filepath.Join(dir, name), path))
		}
	}
	return mounts
}

func (p trustPlan) env(given environment) []string {
	env := []string{
		// With the first alone, Node 20 parses all its own roots at each
		// start. The first still serves when a script replaces the second.
		"NODE_EXTRA_CA_CERTS=" + p.folder + "/" + extrasName, "NODE_OPTIONS=" + strings.TrimSpace(given["NODE_OPTIONS"]+" --use-openssl-ca"),
		"DENO_CERT=" + p.folder + "/" + extrasName,
		// wget reads no variable for it, and GnuTLS may ask p11-kit instead of the bundle.
		"SYSTEM_WGETRC=" + p.folder + "/" + wgetrcName,
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
		"REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	} {
		env = append(env, name+"="+p.folder+"/"+bundleName)
	}
	return env
}

// appendCertificates leaves out keys, and any certificate that is damaged: one
// would make Java refuse its whole store.
func appendCertificates(to [][]byte, bundle string) [][]byte {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			to = append(to, block.Bytes)
		}
	}
	return to
}

func encodePEM(certificates [][]byte) []byte {
	var out bytes.Buffer
	for _, der := range certificates {
		out.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return out.Bytes()
}
