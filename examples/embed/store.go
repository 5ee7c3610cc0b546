package main

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"

	"github.com/hashicorp/raft"
)

const maxValue = 64 << 10

// command is one entry of the log.
type command struct {
	Op    string // "set", "append" or "delete"
	Name  string
	Value []byte
}

// store is an ordinary raft.FSM. It knows nothing of raftonce.
type store struct {
	mu     sync.Mutex
	values map[string]string
}

func newStore() *store { return &store{values: map[string]string{}} }

// Apply returns the new value's length as text, nil for a delete, or an error.
// A response is kept for as long as its key, so it is better short.
func (s *store) Apply(l *raft.Log) any {
	var c command
	if err := json.Unmarshal(l.Data, &c); err != nil {
		return errors.New("the command does not decode")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	value := string(c.Value)
	switch c.Op {
	case "set":
	case "append":
		value = s.values[c.Name] + value
	case "delete":
		delete(s.values, c.Name)
		return nil
	default:
		return fmt.Errorf("there is no operation %q", c.Op)
	}
	if len(value) > maxValue {
		return fmt.Errorf("the value would have %d bytes, and the limit is %d", len(value), maxValue)
	}
	s.values[c.Name] = value
	return fmt.Appendf(nil, "length=%d\n", len(value))
}

func (s *store) get(name string) (value string, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, found = s.values[name]
	return value, found
}

func (s *store) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot(maps.Clone(s.values)), nil
}

func (s *store) Restore(r io.ReadCloser) error {
	values := map[string]string{}
	if err := gob.NewDecoder(r).Decode(&values); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = values
	return nil
}

type snapshot map[string]string

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := gob.NewEncoder(sink).Encode(map[string]string(s)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
