package store

import "github.com/koloni-dev/koloni/api/wire"

// Key is a key as the record knows it: by its hash.
type Key struct {
	wire.Key
	Hash []byte
}

// SaveKey records a new key, or that one is revoked. It never stores k.Key.Key.
func (s *Store) SaveKey(k Key) error {
	k.Key.Key = ""
	_, err := s.writeDurably(`INSERT OR REPLACE INTO keys VALUES (?,?,?)`, k.ID, k.Hash, asJSON(&k.Key))
	return err
}

// Keys lists them all, the oldest first.
func (s *Store) Keys() ([]Key, error) {
	return all(s, func(r row) (k Key, err error) {
		err = r.Scan(&k.Hash, jsonColumn{&k.Key})
		return k, err
	}, `SELECT hash, key FROM keys ORDER BY id`)
}
