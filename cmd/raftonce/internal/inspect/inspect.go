// Package inspect reads the directory of a stopped node as records that a person
// can follow. It opens every file read-only, and goes on past what is damaged.
package inspect

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Scope says how much of a directory to read.
type Scope struct {
	From, To  uint64 // entries of the log
	Snapshots bool
}

// Owner returns the ID of the node that dir belongs to.
func Owner(dir string) (string, error) {
	disk, _, err := storage.Peek(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = disk.Close() }()
	identity, err := disk.LoadIdentity()
	if err == nil && identity == nil {
		err = errors.New("it belongs to no node")
	}
	if err != nil {
		return "", disk.Blame(err)
	}
	return identity.ID, nil
}

// reader hands out lines until out fails.
type reader struct {
	out     func(Line) error
	err     error
	damaged int
}

func (r *reader) emit(line Line) {
	if r.err == nil {
		r.err = r.out(line)
	}
}

func (r *reader) note(damage error) {
	if damage != nil {
		r.damaged++
		r.emit(Line{Kind: "damage", Fields: []Field{text("error", damage.Error())}})
	}
}

// Dir gives out the lines of dir: the node, its snapshots, and its log.
func Dir(dir string, scope Scope, out func(Line) error) error {
	disk, damage, err := storage.Peek(dir)
	if err != nil {
		return err
	}
	defer func() { _ = disk.Close() }()
	r := &reader{out: out}
	first, firstErr := disk.Log.FirstIndex()
	last, lastErr := disk.Log.LastIndex()
	identity, err := disk.LoadIdentity()
	r.note(errors.Join(firstErr, lastErr, err))
	if identity != nil {
		r.emit(Line{Kind: "node", Fields: []Field{
			text("id", identity.ID), text("stage", string(identity.Stage)), text("cluster", identity.Cluster.String()),
			text("ancestors", fmt.Sprint(identity.Ancestors)), integer("first_index", first), integer("last_index", last),
		}})
	}
	if scope.Snapshots {
		r.snapshots(filepath.Join(dir, storage.SnapshotDir))
	}
	for index := max(first, scope.From, 1); index <= min(last, scope.To) && r.err == nil; index++ {
		entry, err := storage.ReadEntry(disk.Log, index)
		if r.note(err); err == nil {
			r.entry(entry)
		}
	}
	r.note(damage)
	if r.err == nil && r.damaged > 0 {
		return disk.Blame(fmt.Errorf("%d of its parts cannot be read; see the lines that say \"damage\"", r.damaged))
	}
	return r.err
}

// snapshots does without raft's store, which writes to the directory when it opens.
func (r *reader) snapshots(dir string) {
	names, err := os.ReadDir(dir)
	if !errors.Is(err, os.ErrNotExist) {
		r.note(err)
	}
	for _, name := range names {
		if name.IsDir() && !strings.HasSuffix(name.Name(), ".tmp") {
			path := filepath.Join(dir, name.Name())
			if err := r.snapshot(path); err != nil && r.err == nil {
				r.note(fmt.Errorf("snapshot %s: %w", path, err))
			}
		}
	}
}

func (r *reader) snapshot(path string) error {
	var meta raft.SnapshotMeta
	encoded, err := os.ReadFile(filepath.Join(path, "meta.json"))
	if err == nil {
		err = json.Unmarshal(encoded, &meta)
	}
	if err != nil {
		return err
	}
	r.emit(Line{Kind: "snapshot", Fields: []Field{
		text("id", meta.ID), integer("index", meta.Index), integer("term", meta.Term), integer("bytes", meta.Size), members(meta.Configuration.Servers),
	}})
	file, err := os.Open(filepath.Join(path, "state.bin"))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	content := bufio.NewReader(file)
	err = wire.ReadItems(content, func(item wire.Item) error {
		r.emit(describe(item))
		return r.err
	})
	if err != nil {
		return err
	}
	size, err := io.Copy(io.Discard, wire.NewSectionReader(content))
	if err == nil {
		r.emit(Line{Kind: "service", Depth: 1, Fields: []Field{integer("bytes", size)}})
	}
	return err
}

func (r *reader) entry(e storage.Entry) {
	line := Line{Kind: "entry", Fields: []Field{
		integer("index", e.Index), integer("term", e.Term), text("type", strings.ToLower(strings.TrimPrefix(e.Type.String(), "Log"))),
	}}
	switch {
	case e.Members != nil:
		line.Fields = append(line.Fields, members(e.Members))
	case e.Ours != nil:
		line.Fields = append(line.Fields, instant("time", e.Ours.Wall))
		if len(e.Ours.Records) == 0 {
			line.Fields = append(line.Fields, text("delivers", "the offers and timers that were due, which are in the state and not in the log"))
		}
	case len(e.Data) > 0:
		line.Fields = append(line.Fields, content("foreign", e.Data))
	}
	if r.emit(line); e.Ours == nil {
		return
	}
	for _, record := range e.Ours.Records {
		r.emit(describe(record))
		if submit, ok := record.(*wire.Submit); ok {
			r.commands(submit.Batch)
		}
	}
}

func members(servers []raft.Server) Field {
	var all []string
	for _, s := range servers {
		all = append(all, fmt.Sprintf("%s=%s (%s)", s.ID, s.Address, strings.ToLower(s.Suffrage.String())))
	}
	return text("members", strings.Join(all, ", "))
}

func instant(name string, nanos int64) Field {
	return text(name, time.Unix(0, nanos).UTC().Format(time.RFC3339Nano))
}
