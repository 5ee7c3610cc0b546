package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
)

// notesKey is in the stable store, and is missing where there is nothing to note.
const notesKey = "raftonce.notes"

// Notes are what a node must remember of things beside its stores.
type Notes struct {
	// Owner names these stores in the rows of a Durable. Claimed is set once those have had the name.
	Owner   uuid.UUID `json:"owner"`
	Claimed bool      `json:"claimed,omitempty"`
	// A state machine that has applied entry From has all that a snapshot at To has, since
	// raft shows it none of the entries between.
	From uint64 `json:"from,omitempty"`
	To   uint64 `json:"to,omitempty"`

	// Enabled is the first entry of a wrapper's that the log has had.
	Enabled raftapi.Position `json:"enabled,omitzero"`
	// Unproven is a snapshot with a wrapper's tables that a store has been given, and not yet given back.
	Unproven Unproven `json:"unproven,omitzero"`
	// Recovering is set while a recovery may have applied entries that its snapshot does not have yet.
	Recovering bool `json:"recovering,omitempty"`
	// Recovered is the last entry that a recovery has kept.
	Recovered uint64 `json:"recovered,omitempty"`
}

// Unproven describes a snapshot whose ID may not be known.
type Unproven struct {
	Index  uint64 `json:"index"`
	Before string `json:"before"` // the ID of the newest before it, which may have the same index
}

// Notes returns those that are stored.
func (g *Guarded) Notes() (notes Notes, _ error) {
	stored, err := get(g.Stable, notesKey)
	if err == nil && stored != nil && (!hasChecksum(stored) || json.Unmarshal(stored, &notes) != nil) {
		err = errors.New("they are corrupt; " + WayOut)
	}
	if err != nil {
		return Notes{}, fmt.Errorf("cannot read raftonce's notes in the stable store: %w", err)
	}
	return notes, nil
}

// Note changes the notes, and returns when they are on disk.
func (g *Guarded) Note(change func(*Notes)) error {
	g.noting <- struct{}{}
	defer func() { <-g.noting }()
	before, err := g.Notes()
	notes := before
	if change(&notes); err != nil || notes == before {
		return err
	}
	encoded, err := json.Marshal(notes)
	if err == nil {
		err = g.Stable.Set([]byte(notesKey), withChecksum(bytes.TrimSuffix(encoded, []byte("}"))))
	}
	return err
}

// get returns nil for a key that is missing.
func get(stable raft.StableStore, key string) ([]byte, error) {
	stored, err := stable.Get([]byte(key))
	if (err == nil && len(stored) == 0) || isNotFound(err) {
		return nil, nil
	}
	return stored, err
}
