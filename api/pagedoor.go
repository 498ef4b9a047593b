package api

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"encoding/base64"
	"math/big"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator"
)

const (
	// entryTime is how long a code or a challenge works.
	entryTime = time.Minute
	// Past these numbers, the oldest code or the key that has gone longest without use ends.
	mostCodes, mostBrowserKeys = 64, 256
	// renewalTime is how often the use of a key counts as a use of its pairing.
	renewalTime = time.Hour
)

var errNotPaired = fault.Unauthorized.Errorf("this browser is not paired with the controller, or no longer. Run: koloni open")

// A door lets browsers in. One pairs once, with a code, and then signs in to
// each run of the controller for a key.
type door struct {
	orchestrator *orchestrator.Orchestrator
	now          func() time.Time
	socketOwner  func(from, to netip.AddrPort) (uid int, known bool)
	// entered is closed at the first sign-in.
	entered chan struct{}
	enter   func()

	// mu is also held while pairings change, so that no key outlives its own.
	mu         sync.Mutex
	codes      []pageCode
	challenges challenges
	keys       []*browserKey // the most recently used last
}

type pageCode struct {
	hash tokens.Hash
	made time.Time
}

type browserKey struct {
	hash    tokens.Hash
	pairing string
	renewed time.Time
	valid   context.Context
	end     context.CancelFunc
}

func newDoor(o *orchestrator.Orchestrator) *door {
	// It goes by the wall clock, which also runs while the machine sleeps.
	d := &door{orchestrator: o, now: func() time.Time { return time.Now().UTC() }, socketOwner: socketOwner, entered: make(chan struct{}), challenges: newChallenges()}
	d.enter = sync.OnceFunc(func() { close(d.entered) })
	return d
}

func isFresh(made, now time.Time) bool { return !now.Before(made) && now.Sub(made) < entryTime }

func (d *door) newCode(url string) wire.PageCode {
	code, now := tokens.NewKey(), d.now() // A key's shape is one that output is masked for.
	d.mu.Lock()
	defer d.mu.Unlock()
	d.codes = append(d.codes[max(0, len(d.codes)+1-mostCodes):], pageCode{tokens.HashOf(code), now})
	return wire.PageCode{Code: code, Link: url + "/#code=" + code, ExpiresAt: now.Add(entryTime)}
}

// pair uses the code up only if it succeeds.
func (d *door) pair(from visitor, request wire.NewPairing) (wire.Pairing, error) {
	spki, err := base64.RawURLEncoding.DecodeString(request.PublicKey)
	if err != nil || parsePublicKey(spki) == nil {
		return wire.Pairing{}, fault.Invalid.Errorf("public_key is not a P-256 key. Send its SPKI form, in base64url without padding")
	}
	hash := tokens.HashOf(request.Code)
	d.mu.Lock()
	_, err = d.findCode(hash)
	if d.mu.Unlock(); err != nil {
		return wire.Pairing{}, err
	}
	// Other users of the machine can read the code in the browser's arguments. They can also
	// make the kernel's tables long, so the lock, which each request of a page takes, is not held.
	if uid, known := d.socketOwner(from.remote, from.local); !known || uid != 0 && uid != os.Geteuid() {
		return wire.Pairing{}, fault.Refused.Errorf("this connection is not known to come from the user who runs the controller. Open the link in a browser of that user's, or through their ssh -L")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	i, err := d.findCode(hash)
	if err != nil {
		return wire.Pairing{}, err
	}
	now := d.now()
	id, err := d.orchestrator.Pair(spki, now)
	if err != nil {
		return wire.Pairing{}, err
	}
	d.codes = slices.Delete(d.codes, i, i+1)
	_, err = d.livePairings(now)
	return wire.Pairing{ID: id}, err
}

// findCode needs the lock.
func (d *door) findCode(hash tokens.Hash) (int, error) {
	i := slices.IndexFunc(d.codes, func(c pageCode) bool { return subtle.ConstantTimeCompare(c.hash[:], hash[:]) == 1 })
	if i < 0 || !isFresh(d.codes[i].made, d.now()) {
		return 0, fault.Unauthorized.Errorf("the link has been used, or is over a minute old. Get another with: koloni open")
	}
	return i, nil
}

func (d *door) signIn(from visitor, request wire.SignIn) (wire.BrowserKey, error) {
	// A stranger's tries are turned away without the lock.
	pairings, err := d.orchestrator.Pairings(d.now())
	if err != nil {
		return wire.BrowserKey{}, err
	}
	if !verify(pairings[request.Pairing], wire.SignedText(from.origin, request.Challenge), request.Signature) {
		return wire.BrowserKey{}, errNotPaired
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	now, secret := d.now(), tokens.NewKey()
	if err := d.challenges.spend(request.Challenge, now); err != nil {
		return wire.BrowserKey{}, err
	}
	key := &browserKey{hash: tokens.HashOf(secret), pairing: request.Pairing}
	if err := d.renew(key, now); err != nil {
		return wire.BrowserKey{}, err
	}
	if len(d.keys) == mostBrowserKeys {
		oldest := d.keys[0]
		d.endKeys(func(k *browserKey) bool { return k == oldest })
	}
	key.valid, key.end = context.WithCancel(context.Background())
	d.keys = append(d.keys, key)
	d.enter()
	return wire.BrowserKey{Key: secret}, nil
}

// admit returns nil unless token is a browser's key, and else a context that ends with the key.
func (d *door) admit(token string) context.Context {
	hash, now := tokens.HashOf(token), d.now()
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.keys, func(k *browserKey) bool { return k.hash == hash })
	if i < 0 {
		return nil
	}
	key := d.keys[i]
	d.keys = append(slices.Delete(d.keys, i, i+1), key)
	if now.Sub(key.renewed) >= renewalTime && d.renew(key, now) != nil {
		return nil
	}
	return key.valid
}

// signOut ends the keys even if the record cannot forget the pairing.
func (d *door) signOut(pairing string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if pairing == wire.AllPairings {
		d.codes = nil
	}
	d.endKeys(func(k *browserKey) bool { return pairing == wire.AllPairings || k.pairing == pairing })
	return d.orchestrator.Unpair(pairing)
}

// renew notes a use of the key's pairing, if that still holds. It needs the lock.
func (d *door) renew(key *browserKey, now time.Time) error {
	live, err := d.livePairings(now)
	if err != nil {
		return err
	} else if live[key.pairing] == nil {
		return errNotPaired
	}
	key.renewed = now
	_ = d.orchestrator.UsePairing(key.pairing, now) // A full disk must not lock the person out.
	return nil
}

// livePairings also ends the keys of all others. It needs the lock.
func (d *door) livePairings(now time.Time) (map[string][]byte, error) {
	live, err := d.orchestrator.Pairings(now)
	if err == nil {
		d.endKeys(func(k *browserKey) bool { return live[k.pairing] == nil })
	}
	return live, err
}

func (d *door) endKeys(ends func(*browserKey) bool) {
	d.keys = slices.DeleteFunc(d.keys, func(k *browserKey) bool {
		if ends(k) {
			k.end()
		}
		return k.valid.Err() != nil
	})
}

// parsePublicKey returns nil for all but a P-256 key.
func parsePublicKey(spki []byte) *ecdsa.PublicKey {
	parsed, _ := x509.ParsePKIXPublicKey(spki)
	if key, ok := parsed.(*ecdsa.PublicKey); ok && key.Curve == elliptic.P256() {
		return key
	}
	return nil
}

// verify takes a signature as WebCrypto makes it: r and s, in 32 bytes each.
func verify(spki []byte, text, signature string) bool {
	key, hash := parsePublicKey(spki), sha256.Sum256([]byte(text))
	rs, err := base64.RawURLEncoding.DecodeString(signature)
	return key != nil && err == nil && len(rs) == 64 && ecdsa.Verify(key, hash[:], new(big.Int).SetBytes(rs[:32]), new(big.Int).SetBytes(rs[32:]))
}
