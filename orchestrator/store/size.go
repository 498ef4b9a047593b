package store

import "os"

// Size says how much a record holds.
type Size struct {
	Bytes      int64
	Workspaces int
}

// Size counts the write-ahead log too.
func (s *Store) Size() (*Size, error) {
	var size Size
	if err := s.reader.QueryRow("SELECT count(*) FROM workspaces").Scan(&size.Workspaces); err != nil {
		return nil, s.explain(err)
	}
	for _, path := range []string{s.path, s.path + "-wal"} {
		if info, err := os.Stat(path); err == nil {
			size.Bytes += info.Size()
		}
	}
	return &size, nil
}
