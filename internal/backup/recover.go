package backup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Recovery is what a survivor has, and whom it would leave behind.
type Recovery struct {
	Cluster string    `json:"cluster"`
	Term    uint64    `json:"term"`
	Index   uint64    `json:"index"`
	Time    time.Time `json:"time,omitzero"`
	Dropped []string  `json:"dropped"`
}

// Recover makes a stopped node the only member of a new cluster, with all that
// its log has. Nothing changes unless confirm returns nil, but for the repairs that a start would make.
func Recover(t Target, confirm func(Recovery) error) (err error) {
	if t.Stores.Stable == nil && missing(filepath.Join(t.Dir, storage.BoltFile)) {
		return fmt.Errorf("data directory %q: it has no %s; name the directory of a member that survived", t.Dir, storage.BoltFile)
	}
	disk, err := t.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	s, err := examine(disk, t.ID)
	if err != nil {
		return disk.Blame(err)
	}
	plan := Recovery{Cluster: s.identity.Cluster.String(), Term: s.term, Index: s.index, Time: s.time}
	for _, member := range s.members {
		if string(member.ID) == t.ID {
			t.Addr = cmp.Or(t.Addr, string(member.Address))
		} else {
			plan.Dropped = append(plan.Dropped, string(member.ID))
		}
	}
	if t.Addr == "" {
		return disk.Blame(fmt.Errorf("node %q is not among the members that it knows of; give its address", t.ID))
	}
	identity, err := t.descendant(s.identity.Cluster, s.identity.Ancestors)
	if err != nil {
		return err
	}
	// The new id alone would go unnoticed by a state that never learned the old one.
	restored, err := wire.AppendEntry(nil, &wire.Entry{Wall: wire.Nanos(time.Now()), Records: []wire.Record{&wire.Restore{}}})
	if err != nil {
		return err
	}
	if err := confirm(plan); err != nil {
		return err
	}

	// The identity goes first. A crash after it leaves a node that nobody talks to,
	// and a second run mends that. The other order would leave one that elects itself
	// under the old cluster's id, and overwrites the log of any member that returns.
	// After one write has failed all do, and disk.Err reports it.
	term := max(s.currentTerm, s.term) + 1
	_ = disk.SaveIdentity(identity)
	_ = disk.Stable.SetUint64([]byte(storage.TermKey), term)
	if s.staleThrough > 0 {
		_ = disk.Log.DeleteRange(s.index+1, s.staleThrough)
	}
	_ = disk.Log.StoreLogs([]*raft.Log{
		{Index: s.index + 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(t.alone())},
		{Index: s.index + 2, Term: term, Type: raft.LogCommand, Data: restored},
	})
	return disk.Err()
}

// survivor is what a stopped node has on disk.
type survivor struct {
	identity    storage.Identity
	currentTerm uint64
	term, index uint64    // of its last entry
	time        time.Time // of the last entry of ours
	members     []raft.Server
	// staleThrough, if not 0, is the end of a deposed leader's entries, which lie beyond a snapshot of a later term.
	staleThrough uint64
}

// examine reads all that the node would start from, so that the last copy of a
// cluster is not given a new identity only to prove unreadable.
func examine(disk *storage.Disk, id string) (*survivor, error) {
	identity, err := disk.LoadIdentity()
	if err != nil {
		return nil, err
	}
	newest, err := disk.Newest()
	last, lastErr := disk.Log.LastIndex()
	switch err = errors.Join(err, lastErr); {
	case err != nil:
		return nil, err
	case identity == nil || (last == 0 && newest.Index == 0):
		return nil, errors.New("it has nothing to recover; use another member, or restore a backup")
	case identity.ID != id:
		return nil, fmt.Errorf("it belongs to node %q, not %q", identity.ID, id)
	}
	s := &survivor{identity: *identity, term: newest.Term, index: newest.Index, members: newest.Configuration.Servers}
	if s.currentTerm, err = disk.Stable.GetUint64([]byte(storage.TermKey)); err != nil {
		return nil, fmt.Errorf("cannot read its term: %w", err)
	}
	if newest.Index > 0 {
		err = s.readSnapshot(disk.Snapshots, newest.ID)
	}
	for err == nil && s.index < last && s.staleThrough == 0 {
		err = s.readNext(disk.Log, last)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; use another member, or restore a backup", err)
	}
	return s, nil
}

func (s *survivor) readSnapshot(store raft.SnapshotStore, id string) error {
	_, content, err := store.Open(id)
	if err != nil {
		return fmt.Errorf("snapshot %q: %w", id, err)
	}
	defer func() { _ = content.Close() }()
	p, _, err := replica.CheckSnapshot(content)
	if err != nil {
		return fmt.Errorf("snapshot %q: %w", id, err)
	}
	if p.Now != 0 {
		s.time = time.Unix(0, p.Now).UTC()
	}
	return nil
}

func (s *survivor) readNext(log raft.LogStore, last uint64) error {
	l, err := storage.ReadEntry(log, s.index+1)
	if err != nil {
		return err
	}
	if l.Term < s.term {
		s.staleThrough = last
		return nil
	}
	s.index, s.term = l.Index, l.Term
	if l.Members != nil {
		s.members = l.Members
	}
	if l.Ours != nil {
		s.time = time.Unix(0, l.Ours.Wall).UTC()
	}
	return nil
}
