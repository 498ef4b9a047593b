package daemons

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// Registry starts docker-registry, with plain HTTP and no login. It needs no root.
// Its Address is 127.0.0.1:PORT, and its Log has a line for each request.
func Registry() (*Daemon, error) { return registry(nil) }

// GuardedRegistry is a Registry that speaks TLS and takes only this login. See CAFile.
func GuardedRegistry(user, password string) (*Daemon, error) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		return nil, err
	}
	certificate, key, err := loopbackCertificate()
	if err != nil {
		return nil, err
	}
	return registry(map[string][]byte{"htpasswd": []byte(user + ":" + string(hash) + "\n"), caName: certificate, "key.pem": key},
		"REGISTRY_AUTH_HTPASSWD_REALM=test", "REGISTRY_AUTH_HTPASSWD_PATH=htpasswd",
		"REGISTRY_HTTP_TLS_CERTIFICATE="+caName, "REGISTRY_HTTP_TLS_KEY=key.pem")
}

const caName = "ca.pem"

// CAFile holds the certificate of a GuardedRegistry.
func (d *Daemon) CAFile() string { return filepath.Join(d.Dir, caName) }

const registryConfig = `version: 0.1
storage: {filesystem: {rootdirectory: data}}
http: {addr: "127.0.0.1:0", secret: test}
`

func registry(files map[string][]byte, env ...string) (*Daemon, error) {
	d, err := newDaemon("registry")
	if err != nil {
		return nil, err
	}
	err = os.WriteFile(filepath.Join(d.Dir, "config.yml"), []byte(registryConfig), 0o600)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(d.Dir, name), content, 0o600))
	}
	if err != nil {
		d.Stop()
		return nil, err
	}
	return d.start([]string{"docker-registry", "serve", "config.yml"}, env, func() error {
		if d.Address == "" {
			_, rest, _ := strings.Cut(d.Log(), "listening on ")
			end := strings.IndexAny(rest, `",`)
			if end < 0 {
				return errors.New("it has named no port")
			}
			// It keeps that port over a restart.
			d.Address, d.env = rest[:end], append(d.env, "REGISTRY_HTTP_ADDR="+rest[:end])
		}
		conn, err := net.Dial("tcp", d.Address)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// loopbackCertificate is its own authority.
func loopbackCertificate() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test registry"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}
