// Package backup takes backups, checks them, and makes a new cluster from one or
// from the disk of a survivor.
package backup

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// A backup is the magic, wire.Layout, a section with the header in JSON,
// and a section with a snapshot. Nothing follows.
const (
	magic     = "\xc1raftonce backup\n"
	maxHeader = 16 << 10
)

// header says where a snapshot is from.
type header struct {
	Cluster   uuid.UUID   `json:"cluster"`
	Ancestors []uuid.UUID `json:"ancestors,omitempty"`
	Index     uint64      `json:"index"`
	Term      uint64      `json:"term"`
	Time      time.Time   `json:"time"`
}

// Summary is what a backup holds.
type Summary struct {
	Cluster        string    `json:"cluster"`
	Index          uint64    `json:"index"`
	Time           time.Time `json:"time"`
	ServiceVersion uint64    `json:"service_version"`
	ServiceBytes   int64     `json:"service_bytes"`
	Commands       uint64    `json:"commands"`
	Sessions       int       `json:"sessions"`
	Names          int       `json:"names"`
	Keys           int       `json:"keys"`
	Timers         int       `json:"timers"`
	Effects        int       `json:"effects"`
}

func write(w io.Writer, h header, snapshot io.Reader) error {
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if _, err := w.Write(append([]byte(magic), wire.Layout)); err != nil {
		return err
	}
	first := wire.NewSectionWriter(w)
	_, _ = first.Write(encoded) // Close reports it
	if err := first.Close(); err != nil {
		return err
	}
	// Checked on the way, so that a snapshot gone bad on disk fails today's backup
	// and not some later restore.
	second := wire.NewSectionWriter(w)
	if _, _, err := replica.CheckSnapshot(io.TeeReader(snapshot, second)); err != nil {
		return err
	}
	return second.Close()
}

// Check reads all of a backup.
func Check(r io.Reader) (Summary, error) {
	source := bufio.NewReader(r)
	h, err := readHeader(source)
	if err != nil {
		return Summary{}, err
	}
	return h.readSnapshot(source, io.Discard)
}

func readHeader(r io.Reader) (h header, err error) {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(magic))+1))
	if err != nil {
		return h, err
	}
	if len(start) <= len(magic) || string(start[:len(magic)]) != magic {
		return h, errors.New("this is not a raftonce backup")
	}
	if err := wire.CheckFormat(uint64(start[len(magic)]), wire.Layout); err != nil {
		return h, fmt.Errorf("the backup has an %w", err)
	}
	err = wire.ReadSection(r, func(section io.Reader) error {
		encoded, err := io.ReadAll(io.LimitReader(section, maxHeader))
		if err == nil && (json.Unmarshal(encoded, &h) != nil || h.Cluster == uuid.Nil || h.Index == 0 || h.Term == 0) {
			err = fmt.Errorf("%w: a bad header", wire.ErrMalformed)
		}
		return err
	})
	return h, explain(err)
}

// readSnapshot checks what follows the header, and copies the snapshot to w.
func (h header) readSnapshot(r *bufio.Reader, w io.Writer) (Summary, error) {
	p, serviceBytes, err := replica.CheckSnapshot(io.TeeReader(wire.NewSectionReader(r), w))
	if err != nil {
		return Summary{}, explain(err)
	}
	if _, err := r.ReadByte(); err == nil {
		return Summary{}, explain(fmt.Errorf("%w: bytes follow its end", wire.ErrMalformed))
	} else if !errors.Is(err, io.EOF) {
		return Summary{}, err
	}
	return Summary{
		Cluster: h.Cluster.String(), Index: h.Index, Time: h.Time,
		ServiceVersion: p.Versions.Service, ServiceBytes: serviceBytes, Commands: p.Commands,
		Sessions: p.Sessions, Names: p.Names, Keys: p.Keys, Timers: p.Timers, Effects: p.Effects,
	}, nil
}

func explain(err error) error {
	if errors.Is(err, wire.ErrMalformed) {
		return fmt.Errorf("the backup is damaged (%w); use another copy, or an earlier backup", err)
	}
	return err
}
