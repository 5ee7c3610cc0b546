package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
)

// ledger is a service that notices a command which is lost, repeated or out of order.
// A command is the name of a stream and its next number. Its reply and its event are
// the command itself, and a query of a stream returns the last number.
type ledger struct {
	node string

	mu sync.Mutex // reports come from another goroutine
	page
}

// page is a ledger's snapshot, and its report.
type page struct {
	// Writer is the node that wrote the snapshot which this page is, or began from.
	Writer string
	State  state
}

// state is what all replicas must agree on.
type state struct {
	Last       map[string]int // by stream
	OutOfTurn  int            // commands that did not have their stream's next number
	TimersOwed int            // timers set and not yet fired
	Checksum   uint32         // of all commands and timers, in their order
}

const timerMessage = "timer"

func newLedger(node string) *ledger {
	return &ledger{node: node, page: page{State: state{Last: map[string]int{}}}}
}

func (l *ledger) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.State
	s.Checksum = crc32.Update(s.Checksum, crc32.IEEETable, cmd)
	if string(cmd) == timerMessage {
		s.TimersOwed--
		return nil, nil
	}
	var (
		stream string
		n      int
	)
	if _, err := fmt.Sscan(string(cmd), &stream, &n); err != nil {
		return nil, err
	}
	if n != s.Last[stream]+1 {
		s.OutOfTurn++
	}
	s.Last[stream] = n
	c.Send(c.Origin().Session, cmd)
	if n%batch == 0 { // so that snapshots and entries have timers and effects too
		s.TimersOwed++
		c.Schedule(string(cmd), c.Now().Add(100*time.Millisecond), []byte(timerMessage))
		c.Effect(cmd)
	}
	return cmd, nil
}

func (l *ledger) Query(_ *raftonce.QueryContext, stream []byte) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Append(nil, l.State.Last[string(stream)]), nil
}

func (l *ledger) Snapshot() (io.WriterTo, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	encoded, err := json.Marshal(page{Writer: l.node, State: l.State})
	return bytes.NewReader(encoded), err
}

func (l *ledger) Restore(r io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.page = page{}
	return json.NewDecoder(r).Decode(&l.page)
}

func (l *ledger) report() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	encoded, _ := json.Marshal(l.page) // it has only text and numbers
	return encoded
}
