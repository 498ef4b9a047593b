package orchestrator

import (
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

const (
	mostPairings = 32
	// pairingLife is how long a pairing lasts without use.
	pairingLife = 30 * 24 * time.Hour
)

// Pairings returns, by id, the public keys of the browsers that may sign in.
func (o *Orchestrator) Pairings(now time.Time) (map[string][]byte, error) {
	_, all, err := o.storedPairings()
	live := map[string][]byte{}
	for _, p := range all {
		if now.Sub(p.UsedAt) < pairingLife {
			live[p.ID] = p.PublicKey
		}
	}
	return live, err
}

func (o *Orchestrator) storedPairings() (*store.Store, []store.Pairing, error) {
	record, err := o.record()
	if err != nil {
		return nil, nil, err
	}
	all, err := record.Pairings()
	return record, all, err
}

// Pair records a browser. Those that have gone longest without use make room for it.
func (o *Orchestrator) Pair(publicKey []byte, now time.Time) (id string, err error) {
	record, all, err := o.storedPairings()
	if err != nil {
		return "", err
	}
	if err := deletePairings(record, all[min(len(all), mostPairings-1):]); err != nil {
		return "", err
	}
	id = newID("pair")
	return id, record.AddPairing(store.Pairing{ID: id, PublicKey: publicKey, UsedAt: now})
}

// UsePairing starts a pairing's time anew.
func (o *Orchestrator) UsePairing(id string, now time.Time) error {
	record, err := o.record()
	if err != nil {
		return err
	}
	return record.UsePairing(id, now)
}

// Unpair ends a pairing, or wire.AllPairings.
func (o *Orchestrator) Unpair(id string) error {
	record, all, err := o.storedPairings()
	if err != nil {
		return err
	}
	if id != wire.AllPairings {
		if all = slices.DeleteFunc(all, func(p store.Pairing) bool { return p.ID != id }); len(all) == 0 {
			return fault.NotFound.Errorf("there is no pairing %.100q; to end them all, run: koloni open --sign-out", id)
		}
	}
	return deletePairings(record, all)
}

func deletePairings(record *store.Store, pairings []store.Pairing) error {
	for _, p := range pairings {
		if err := record.DeletePairing(p.ID); err != nil {
			return err
		}
	}
	return nil
}
