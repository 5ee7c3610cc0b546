package main

import (
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

// A naiveFSM runs the three services on bare raft.
type naiveFSM struct {
	offer func([]byte)

	mu       sync.Mutex
	services [serviceCount]*service
	applied  uint64
}

func (f *naiveFSM) Apply(entry *raft.Log) any {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.applied = entry.Index
	m, err := decodeMessage(entry.Data)
	if err != nil {
		return err
	}
	for _, s := range f.services {
		s.handle(m, f.offer)
	}
	return nil
}

func (f *naiveFSM) Snapshot() (raft.FSMSnapshot, error) { return f.view(), nil }

func (f *naiveFSM) Restore(r io.ReadCloser) error {
	var view naiveView
	if err := json.NewDecoder(r).Decode(&view); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.applied = view.Applied
	for id, s := range f.services {
		s.state = view.Services[id]
	}
	return nil
}

func (f *naiveFSM) view() naiveView {
	f.mu.Lock()
	defer f.mu.Unlock()
	return naiveView{f.applied, copyStates(f.services)}
}

// A naiveView is a copy of a naiveFSM's state.
type naiveView struct {
	Applied  uint64
	Services [serviceCount]state
}

func (v naiveView) Persist(sink raft.SnapshotSink) error {
	if err := json.NewEncoder(sink).Encode(v); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (naiveView) Release() {}
