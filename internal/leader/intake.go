package leader

import (
	"errors"
	"sync"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// checkedTogether bounds the commands that wait for each other's Check, and so the
// checks that are wasted when a connection ends or rewinds.
const checkedTogether = 32

var errOverCredit = errors.New("the client sent more than its credit")

// intake is what one connection has sent, and no entry has yet. It is safe for concurrent use.
type intake struct {
	maxCommands, maxBytes int // the client's credit

	mu         sync.Mutex
	floor      uint64          // the highest that the client has reported
	events     wire.EventFloor // likewise
	batches    []*wire.Batch
	valid      int  // this many of them have passed the validator, and may go into an entry
	validating bool // a goroutine is at work on the others
	commands   int  // in all batches
	bytes      int  // likewise
	rewinds    int
	rewoundTo  uint64 // if not 0, batches past this number were sent before the client knew of the rewind
}

func (in *intake) raise(floor uint64, events wire.EventFloor) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.floor, in.events = max(in.floor, floor), in.events.Max(events)
}

// floors returns a batch with nothing but the client's floors.
func (in *intake) floors() wire.Batch {
	in.mu.Lock()
	defer in.mu.Unlock()
	return wire.Batch{Floor: in.floor, Events: in.events}
}

// add keeps a batch, unless it is empty or will be sent again. If it is not valid yet, claim
// must follow.
func (in *intake) add(batch *wire.Batch, valid bool) (kept bool, _ error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if batch.Commands.Len() == 0 || (in.rewoundTo != 0 && batch.First > in.rewoundTo) {
		return false, nil
	}
	// A stand-in for a refused command can be longer than that command, by its reason.
	if in.commands >= in.maxCommands || in.bytes >= in.maxBytes+in.commands*wire.MaxText {
		return false, errOverCredit
	}
	in.rewoundTo = 0
	in.commands += batch.Commands.Len()
	in.bytes += batch.Commands.Size()
	if valid {
		in.valid++
	}
	for !valid && batch.Commands.Len() > checkedTogether {
		in.batches = append(in.batches, cut(batch, checkedTogether))
	}
	in.batches = append(in.batches, batch)
	return true, nil
}

// claim reports whether the caller is to validate batches, until nextUnvalidated has none.
func (in *intake) claim() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	free := !in.validating
	in.validating = true
	return free
}

func (in *intake) nextUnvalidated() *wire.Batch {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.valid == len(in.batches) {
		in.validating = false
		return nil
	}
	return in.batches[in.valid]
}

// validated gives that batch the commands which the validator has made of its own.
func (in *intake) validated(batch *wire.Batch, commands wire.Commands) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.valid < len(in.batches) && in.batches[in.valid] == batch { // or else it was dropped meanwhile
		in.bytes += commands.Size() - batch.Commands.Size()
		batch.Commands = commands
		in.valid++
	}
}

// take removes the first valid batch, or its first n commands if it has more, and returns
// that with the latest floors. The result has no commands if there is no such batch.
func (in *intake) take(n int) (_ wire.Batch, rewinds int, more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.valid == 0 {
		return wire.Batch{}, 0, false
	}
	batch := in.batches[0]
	if batch.Commands.Len() > n {
		batch = cut(batch, n)
	} else {
		queue.Pop(&in.batches)
		in.valid--
	}
	in.commands -= batch.Commands.Len()
	in.bytes -= batch.Commands.Size()
	return wire.Batch{Floor: in.floor, Events: in.events, First: batch.First, Commands: batch.Commands}, in.rewinds, in.valid > 0
}

// cut removes the first n commands of a batch.
func cut(batch *wire.Batch, n int) *wire.Batch {
	part := &wire.Batch{First: batch.First}
	part.Commands, batch.Commands = batch.Commands.Cut(n)
	batch.First += uint64(n)
	return part
}

// rewind drops every batch, since the client is to send them again from a number.
func (in *intake) rewind(to uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batches, in.valid, in.commands, in.bytes = nil, 0, 0, 0
	in.rewinds++
	in.rewoundTo = to
}

// rewoundSince reports whether there has been a rewind since take returned that count.
func (in *intake) rewoundSince(rewinds int) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.rewinds != rewinds
}
