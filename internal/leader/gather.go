package leader

import (
	"time"

	"github.com/raftonce/raftonce/internal/fifo"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// An entry takes no further record once it has this much. Raft's transport and
// store decode large entries in quadratic time.
const (
	entryBytes    = 512 << 10
	entryCommands = 8192
	entryRecords  = wire.MaxRecords - 8

	recordBytes = 48 // roughly, besides any commands
)

// draft is the next entry.
type draft struct {
	requests []request
	size     int
	commands int
	room     int // the most commands that it may have
	format   uint64
	table    uint64
	mark     wire.Mark
}

// newDraft starts an entry. Our settings and versions go in each until they
// have applied.
func (c *committer) newDraft(progress replica.Progress) *draft {
	d := &draft{room: entryCommands, format: progress.Versions.Format, table: progress.Table, mark: wire.Mark{Index: progress.Index, Hash: progress.Hash}}
	if c.Machine.Wraps() {
		d.room = 1
	}
	if progress.Settings != c.settings {
		d.add(request{record: &c.settings})
	}
	if versions := c.Cluster.Versions(); versions.Raises(progress.Versions) {
		d.add(request{record: &versions})
	}
	return d
}

// outdated reports whether the log has another leader's settings. They are replaced
// at once, or an idle cluster would go on reporting them.
func (c *committer) outdated(progress replica.Progress) bool {
	return progress.Settings != c.settings && progress.Settings != wire.Settings{}
}

func (d *draft) full() bool {
	return d.size >= entryBytes || d.commands >= d.room || len(d.requests) >= entryRecords
}

func (d *draft) add(r request) {
	d.requests = append(d.requests, r)
	d.size += recordBytes
	switch record := r.record.(type) {
	case *wire.Submit:
		d.size += record.Commands.Size()
		d.commands += record.Commands.Len()
	case *wire.Direct:
		d.size += len(record.Body) + len(record.Key)
		d.commands++
	}
}

// gather returns the next entry, or nil if nothing calls for one.
func (c *committer) gather() *draft {
	if c.wasRestored() {
		return nil
	}
	alone := c.alone() // asked first, so that progress includes all that has landed
	progress := c.Machine.Progress()
	admit := progress.Backlog < c.Settings.MaxBacklogBytes
	tick := c.clock.untilTick(progress) <= 0
	// An entry in flight delivers offers and timers too; only the last one out needs a successor.
	due := alone && (c.clock.untilDue(progress) == 0 || c.outdated(progress))

	c.mu.Lock()
	defer c.mu.Unlock()
	if !tick && !due && !c.urgent && c.finished == 0 && len(c.requests) == 0 && (!admit || len(c.turns)+len(c.calls) == 0) {
		return nil
	}
	d := c.newDraft(progress)
	preamble := len(d.requests)
	c.addFinished(d)
	// Commands go last, so that no load of them keeps a session from being renewed.
	for len(c.requests) > 0 && !d.full() {
		d.add(fifo.Pop(&c.requests))
	}
	for len(c.renewals) > 0 && !d.full() {
		d.add(fifo.Pop(&c.renewals).renewal())
	}
	renewedAll := len(c.renewals) == 0
	c.urgent = c.urgent && !renewedAll
	for admit && len(c.turns)+len(c.calls) > 0 && !d.full() {
		if c.callsNext = !c.callsNext; len(c.calls) > 0 && (c.callsNext || len(c.turns) == 0) {
			c.serveCall(d, fifo.Pop(&c.calls))
		} else {
			c.serveTurn(d, fifo.Pop(&c.turns))
		}
	}
	if tick && renewedAll {
		c.clock.ticked = time.Now()
		d.add(request{record: &wire.Tick{}})
	}
	if len(d.requests) == preamble && !due {
		return nil // all that waited was withdrawn, or has an entry of its own
	}
	return d
}

func (c *committer) addFinished(d *draft) bool {
	if c.finished == 0 {
		return false
	}
	d.add(request{record: &wire.Finished{Through: c.finished}})
	c.finished = 0
	return true
}

func (c *committer) serveCall(d *draft, waiting *call) {
	if c.Machine.Wraps() {
		c.launch(waiting)
	} else if waiting.claimed.CompareAndSwap(false, true) {
		d.add(waiting.request(c.Server))
	}
}

// serveTurn takes one batch from a connection, which then goes to the back.
func (c *committer) serveTurn(d *draft, from *conn) {
	if from.screened > 0 {
		d.add(from.submission(from.takeBatch(d.room - d.commands)))
	}
	if from.hasTurn = from.screened > 0; from.hasTurn {
		c.turns = append(c.turns, from)
	}
}
