package leader

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// An entry takes no further record once it has this much. Raft's transport and
// store decode large entries in quadratic time.
const (
	entryBytes   = 512 << 10
	entryRecords = wire.MaxRecords - 8

	// finishedBytes comes on top, for the records of effects, so that large reports crowd nothing out.
	finishedBytes = entryBytes / 2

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
	finished int  // how much of that is records of effects, which have a bound of their own
	room     int  // for further commands
	rests    bool // it has only a tick, and nothing but keys needs the next
}

func (d *draft) full() bool {
	return d.size-d.finished >= entryBytes || d.room <= 0 || len(d.requests) >= entryRecords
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
	case *wire.Handled:
		d.size += len(record.Lane) + len(record.Report)
	}
}

// drafts starts the entries of one leadership, and gives them to raft. It is safe for concurrent use.
type drafts struct {
	leading  context.Context // ends with the leadership
	term     *ledTerm
	cfg      *Config
	appender *appender
	settings wire.Settings // the server's, with the cluster's ID
	clock    *clock
	// turn holds a token while an entry is stamped. A long step keeps it until raft has the
	// entry: it would count against the keys of any that overtook it.
	turn     chan struct{}
	longStep time.Duration
}

func newDrafts(leading context.Context, s *Server, term *ledTerm) *drafts {
	d := &drafts{
		leading: leading, term: term, cfg: &s.cfg, appender: s.appender, settings: s.cfg.Settings, turn: make(chan struct{}, 1),
		clock: newClock(s.cfg.Settings.SessionTTL, s.cfg.Settings.KeyRetention, s.cfg.WallClock),
	}
	d.settings.Cluster = s.cfg.Cluster.ID()
	d.longStep = min(2*d.clock.interval, s.cfg.Machine.Kind().Traits().LateStep)
	return d
}

// start starts an entry. Our settings and versions go in each until they have applied.
func (s *drafts) start(progress replica.Progress) *draft {
	d := &draft{
		head: wire.Entry{Format: progress.Versions.Format, Table: progress.Table, Mark: wire.Mark{Index: progress.Index, Hash: progress.Hash}},
		room: s.cfg.Machine.Kind().Traits().EntryCommands,
	}
	if progress.Settings != s.settings {
		d.add(&request{record: &s.settings})
	}
	versions := s.cfg.Cluster.Versions()
	if s.lanesAreDue(progress, versions) {
		d.head.Format = max(d.head.Format, wire.LaneFormat)
		d.add(&request{record: &s.cfg.Lanes})
	}
	if versions.Raises(progress.Versions) { // after the limits, by which a migration goes
		d.add(&request{record: &versions})
	}
	if s.wasRestored() && s.cfg.Machine.Kind().Enabled() { // asked after progress was read, which may be of the restored state
		d.add(&request{record: &wire.Restore{}})
	}
	return d
}

// hasNews reports whether start has something for the log that is worth an entry of its own. Otherwise
// an idle cluster would go on reporting another leader's settings, and would never make a switch.
// A log that has no entry of ours yet can wait for its first, unless a migration may be due.
func (s *drafts) hasNews(progress replica.Progress) bool {
	versions := s.cfg.Cluster.Versions()
	outdated := progress.Settings != s.settings || versions.Raises(progress.Versions)
	return outdated && progress.Settings != wire.Settings{} || versions.Service > progress.Versions.Service || s.lanesAreDue(progress, versions)
}

// lanesAreDue reports whether the log lacks our settings for lanes, and could have them.
func (s *drafts) lanesAreDue(progress replica.Progress, members wire.Versions) bool {
	return progress.LaneSettings != s.cfg.Lanes.LaneSettings && max(progress.Versions.Format, members.Format) >= wire.LaneFormat
}

// wasRestored reports whether an operator has called raft's Restore, and the log does not say
// so yet. Nothing else restores the machine of a node while it leads.
func (s *drafts) wasRestored() bool { return s.cfg.Machine.Restores() != s.term.restores.Load() }

// append stamps d with the time, and waits until raft has taken it or ctx has timed out.
func (s *drafts) append(ctx context.Context, d *draft) appended {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return s.appender.refuse(d.requests, raft.ErrEnqueueTimeout)
	}
	if s.leading.Err() != nil { // the next leadership, which may be this node's, counts the same time
		<-s.turn
		return s.appender.refuse(d.requests, errLeadershipOver)
	}
	entry := d.head
	if entry.Wall, entry.Step = s.clock.stamp(d.rests); entry.Step > s.longStep {
		defer func() { <-s.turn }()
	} else {
		<-s.turn
	}
	entry.Records = make([]wire.Record, len(d.requests))
	for i, r := range d.requests {
		entry.Records[i] = r.record
	}
	log, err := s.cfg.Machine.Kind().Encode(&entry, d.size)
	if err != nil {
		s.cfg.Log.Error("dropped an entry that no replica could read; this is a bug in raftonce", "error", err)
		return s.appender.refuse(d.requests, err)
	}
	return s.appender.append(ctx, log, d.requests)
}

// appendAlone is append for an entry with one request.
func (s *drafts) appendAlone(ctx context.Context, r *request) appended {
	d := s.start(s.cfg.Machine.Progress())
	d.add(r)
	return s.append(ctx, d)
}
