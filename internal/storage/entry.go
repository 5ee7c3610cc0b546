package storage

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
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
	case e.Index != index || (e.Type != raft.LogCommand && wire.IsEntry(e.Data)):
		err = fmt.Errorf("it is corrupt (it has index %d and type %d)", e.Index, e.Type)
	case e.Type == raft.LogConfiguration:
		e.Members = raft.DecodeConfiguration(e.Data).Servers
	case wire.IsEntry(e.Data):
		e.Ours, err = wire.DecodeEntry(e.Data)
	}
	return e, err
}

const droppedDamage = "the log is corrupt where a snapshot replaces it; dropping that part"

// checkLog reads the whole log before raft does. A node with a damaged entry must
// not lead: it would send that entry to a sound follower, and stop that one too.
func checkLog(d *Disk, log hclog.Logger) error {
	first, firstErr := d.Log.FirstIndex()
	last, lastErr := d.Log.LastIndex()
	newest, err := d.Newest()
	if err = errors.Join(firstErr, lastErr, err); err != nil {
		return err
	}
	if first > newest.Index+1 {
		return incomplete(fmt.Errorf("it starts at entry %d, and no snapshot has those after %d", first, newest.Index))
	}
	for index := last; index >= max(first, 1); index-- {
		switch _, err := ReadEntry(d.Log, index); {
		case err == nil:
		case errors.Is(err, wire.ErrFormat):
			return err // the directory is sound, and must not be emptied
		case isPassing(err):
			return cannotRead(err)
		case index > newest.Index && errors.Is(err, raft.ErrLogNotFound):
			return incomplete(err)
		case index > newest.Index:
			return fmt.Errorf("the log is corrupt: %w; %s", err, WayOut)
		default:
			log.Warn(droppedDamage, "error", err)
			return d.Log.DeleteRange(first, index)
		}
	}
	return nil
}

func incomplete(cause error) error {
	return fmt.Errorf("the log is incomplete: %w; %s; %s", cause, checkStores, WayOut)
}
