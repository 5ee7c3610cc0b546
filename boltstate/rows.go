package boltstate

import (
	"errors"

	"go.etcd.io/bbolt"
)

var (
	rowsBucket = []byte("raftonce")
	// lentRow is there while the service has the transaction, and so is on disk only if the service
	// has committed that by itself. It sorts before all of the library's.
	lentRow = []byte("\x00lent")
)

func (s *State) rows() (*bbolt.Bucket, error) {
	s.durable = true
	tx, err := s.Tx()
	if err != nil {
		return nil, err
	}
	if tx.DB() != nil {
		if rows := tx.Bucket(rowsBucket); rows != nil {
			return rows, nil
		}
	}
	return nil, s.blame(errors.New(`the service has deleted the bucket "raftonce", or ended its transaction`))
}

// GetRow is raftonce.Durable's.
func (s *State) GetRow(key []byte) ([]byte, error) {
	rows, err := s.rows()
	if err != nil {
		return nil, err
	}
	return rows.Get(key), nil
}

// PutRow is raftonce.Durable's.
func (s *State) PutRow(key, value []byte) error {
	rows, err := s.rows()
	switch {
	case err != nil:
		return err
	case value == nil:
		return s.blame(rows.Delete(key))
	}
	return s.blame(rows.Put(key, value))
}

// ScanRows is raftonce.Durable's.
func (s *State) ScanRows(from []byte, each func(key, value []byte) bool) error {
	rows, err := s.rows()
	if err != nil {
		return err
	}
	c := rows.Cursor()
	for key, value := c.Seek(from); key != nil && each(key, value); {
		key, value = c.Next()
	}
	return nil
}

// Commit is raftonce.Durable's.
func (s *State) Commit() error {
	if s.lent {
		if err := s.PutRow(lentRow, nil); err != nil {
			return err
		}
	}
	tx := s.tx
	if s.tx, s.lent = nil, false; tx == nil {
		return nil
	}
	return s.blame(tx.Commit())
}
