package storage

import (
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

// Entry is a log entry, decoded.
type Entry struct {
	raft.Log
	Members []raft.Server // set if it is a configuration
	Ours    *wire.Entry   // set if it has records
}

// ReadEntry reads and decodes the entry at index.
func ReadEntry(log raft.LogStore, index uint64) (e Entry, err error) {
	defer func() {
		// Bolt panics at a bad page, and raft at a bad configuration.
		if p := recover(); p != nil {
			err = fmt.Errorf("it is corrupt (%v)", p)
		}
		if err != nil {
			err = fmt.Errorf("entry %d: %w", index, err)
		}
	}()
	switch err = log.GetLog(index, &e.Log); {
	case err != nil:
	case e.Type == raft.LogConfiguration:
		e.Members = raft.DecodeConfiguration(e.Data).Servers
	case e.Type == raft.LogCommand && wire.IsEntry(e.Data):
		e.Ours, err = wire.DecodeEntry(e.Data)
	}
	return e, err
}
