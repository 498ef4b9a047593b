package store

import "time"

// Pairing is a browser that may sign in to the page.
type Pairing struct {
	ID        string
	PublicKey []byte
	UsedAt    time.Time
}

// AddPairing records a new one.
func (s *Store) AddPairing(p Pairing) error {
	_, err := s.write(`INSERT INTO pairings VALUES (?,?,?)`, p.ID, p.PublicKey, nanos(p.UsedAt))
	return err
}

// UsePairing notes a use, unless the pairing is gone.
func (s *Store) UsePairing(id string, at time.Time) error {
	_, err := s.write(`UPDATE pairings SET used_at = ? WHERE id = ?`, nanos(at), id)
	return err
}

// DeletePairing does not mind one that is gone.
func (s *Store) DeletePairing(id string) error {
	_, err := s.writeDurably(`DELETE FROM pairings WHERE id = ?`, id)
	return err
}

// Pairings lists them all, the most recently used first.
func (s *Store) Pairings() ([]Pairing, error) {
	return all(s, func(r row) (p Pairing, err error) {
		err = r.Scan(&p.ID, &p.PublicKey, timeColumn{&p.UsedAt})
		return p, err
	}, `SELECT * FROM pairings ORDER BY used_at DESC`)
}
