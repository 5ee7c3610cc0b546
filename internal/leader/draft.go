package leader

import (
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// An entry takes no further record once it has this much. Raft's transport and
// store decode large entries in quadratic time.
const (
	entryBytes   = 512 << 10
	entryRecords = wire.MaxRecords - 8

	recordBytes = 48 // roughly, besides any commands
)

// request is a record on its way into the log, with whoever wants its verdict.
// Either function may be nil.
type request struct {
	record wire.Record
	done   func(*replica.Verdict)
	failed func(error) // is called in place of done, with raft's error
}

// draft is the next entry.
type draft struct {
	head     wire.Entry // without its times and its records
	requests []*request
	size     int
	room     int // for further commands
}

func (d *draft) full() bool {
	return d.size >= entryBytes || d.room <= 0 || len(d.requests) >= entryRecords
}

func (d *draft) add(r *request) {
	d.requests = append(d.requests, r)
	d.size += recordBytes
	switch record := r.record.(type) {
	case *wire.Submit:
		d.size += record.Commands.Size()
		d.room -= record.Commands.Len()
	case *wire.Direct:
		d.size += len(record.Body) + len(record.Key)
		d.room--
	}
}

// encode stamps the draft with the time, and puts it in the form that kind reads.
func (d *draft) encode(clock *clock, kind replica.Kind) encoded {
	entry := d.head
	entry.Wall, entry.Step = clock.stamp()
	entry.Records = make([]wire.Record, len(d.requests))
	for i, r := range d.requests {
		entry.Records[i] = r.record
	}
	log, err := kind.Encode(&entry, d.size)
	return encoded{log: log, requests: d.requests, err: err}
}
