package store

// WasDelivered reports whether a trigger has had this delivery.
func (s *Store) WasDelivered(trigger, digest string) (bool, error) {
	found, err := all(s, scanText, `SELECT digest FROM deliveries WHERE name = ? AND digest = ?`, trigger, digest)
	return len(found) > 0, err
}

// AddDelivery remembers one, and forgets all but the trigger's newest keep.
func (s *Store) AddDelivery(trigger, digest string, keep int) error {
	if _, err := s.writeDurably(`INSERT OR IGNORE INTO deliveries (name, digest) VALUES (?,?)`, trigger, digest); err != nil {
		return err
	}
	_, err := s.write(`DELETE FROM deliveries WHERE name = ?1 AND id <= (SELECT id FROM deliveries WHERE name = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)`, trigger, keep)
	return err
}
