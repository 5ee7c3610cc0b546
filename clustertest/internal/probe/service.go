// Package probe is a service that uses timers, events, effects, lanes, links, cursors, deadlines
// and session notices, the clients that drive it, and the checks of what they saw.
package probe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
)

// magic starts all that the probe sends, to tell it from its neighbour's.
const magic = "\xc1probe"

const notesAtOnce = 1024

// lanes is how many the probe has for its handler. The first is that of effects with none.
const lanes = 4

// LinkLane is the lane on which the probe posts to another cluster.
const LinkLane = magic + " link"

// kind is what a note asks for, or reports.
type kind uint8

const (
	produce  kind = iota // N is the item's number
	punctual             // At is the command's deadline
	event                // N goes to the sender's session; Done says if it was queued
	effect               // in the lane Key; the service sets N, counting from 1; At tells the auditor's apart
	set                  // timer N, under Key, for At: a delay when asked, a time when noted
	cancel               // the timer under Key; Done says if there was one
	fired                // timer N, under Key
	reported             // effect N of the lane Key
	post                 // message N goes on the link
	arrived              // message N; Done says if it came by a link
	full                 // an effect or a post met ErrLaneFull
	unfit                // or another error, as in format 1
	opened
	ended
	read // forget the notes before position N, and return up to At of those that follow
)

// A note is a message to the service, and its record of having got it.
type note struct {
	Kind    kind
	Done    bool
	Key     uint8
	N       uint64
	At, Now int64
	Session raftonce.SessionID
}

var noteBytes = binary.Size(note{})

func encode(notes ...note) []byte {
	b, _ := binary.Append([]byte(magic), binary.BigEndian, notes) // which fails only for a type of no fixed size
	return b
}

// Owns reports whether a command, an event or an effect is the probe's.
func Owns(b []byte) bool {
	return bytes.HasPrefix(b, []byte(magic)) && (len(b)-len(magic))%noteBytes == 0
}

func decode(b []byte) []note {
	if !Owns(b) {
		return nil
	}
	notes := make([]note, (len(b)-len(magic))/noteBytes)
	_, _ = binary.Decode(b[len(magic):], binary.BigEndian, notes) // the length is right
	return notes
}

// Service does what each note asks, and keeps it until it has been read. It is
// for a group, and has no result for its neighbour's commands.
type Service struct {
	head  head
	notes []note
}

type head struct {
	First   uint64 // the position of notes[0]
	Effects [lanes]uint64
}

// Apply replies with the note as it was kept.
func (s *Service) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	notes := decode(cmd)
	if len(notes) != 1 {
		return nil, nil
	}
	n := notes[0]
	key := fmt.Sprint(magic, n.Key)
	switch n.Kind {
	case read:
		return s.read(n.N, int(n.At))
	case event:
		n.Done = c.Send(c.Origin().Session, cmd)
	case effect:
		n.N = s.head.Effects[n.Key] + 1
		if n.Key == 0 {
			c.Effect(encode(n))
		} else {
			n.Kind = kindAfter(n.Kind, c.EffectOn(key, encode(n)))
		}
		if n.Kind == effect {
			s.head.Effects[n.Key]++
		}
	case post:
		n.Kind = kindAfter(n.Kind, c.EffectOn(LinkLane, encode(note{Kind: arrived, N: n.N})))
	case arrived:
		n.Done = c.Origin().Link != ""
	case reported:
		n.Done = c.Origin().Kind == raftonce.FromEffect
	case set:
		n.At += c.Now().UnixNano()
		c.Schedule(key, time.Unix(0, n.At), encode(note{Kind: fired, Key: n.Key, N: n.N}))
	case cancel:
		n.Done = c.Cancel(key)
	default:
	}
	n.Session = c.Origin().Session
	return encode(s.keep(c, n)), nil
}

func kindAfter(asked kind, err error) kind {
	switch {
	case err == nil:
		return asked
	case errors.Is(err, raftonce.ErrLaneFull):
		return full
	}
	return unfit
}

// reports says whether the handler makes a report of an effect.
func (n note) reports() bool { return n.Key != 0 && (n.N%2 == 0 || n.At != 0) }

func (s *Service) keep(c *raftonce.Context, n note) note {
	n.Now = c.Now().UnixNano()
	s.notes = append(s.notes, n)
	return n
}

func (s *Service) read(from uint64, count int) ([]byte, error) {
	if from < s.head.First || from-s.head.First > uint64(len(s.notes)) {
		return nil, fmt.Errorf("note %d was asked for, and there are %d from %d on", from, len(s.notes), s.head.First)
	}
	s.notes, s.head.First = s.notes[from-s.head.First:], from
	return encode(s.notes[:min(len(s.notes), count)]...), nil
}

// SessionOpened keeps a note.
func (s *Service) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	s.keep(c, note{Kind: opened, Session: session.ID})
}

// SessionEnded keeps a note.
func (s *Service) SessionEnded(c *raftonce.Context, session raftonce.Session, _ raftonce.EndReason) {
	s.keep(c, note{Kind: ended, Session: session.ID})
}

// Snapshot returns the head and the notes.
func (s *Service) Snapshot() (io.WriterTo, error) {
	b, err := binary.Append(nil, binary.BigEndian, s.head)
	return bytes.NewReader(slices.Concat(b, encode(s.notes...))), err
}

// Restore is the inverse of Snapshot.
func (s *Service) Restore(r io.Reader) error {
	if err := binary.Read(r, binary.BigEndian, &s.head); err != nil {
		return err
	}
	b, err := io.ReadAll(r)
	s.notes = decode(b)
	return err
}

// String describes the state.
func (s *Service) String() string {
	return fmt.Sprintf("%v and %d notes with sum %d", s.head, len(s.notes), crc32.ChecksumIEEE(encode(s.notes...)))
}

// IsMessage reports whether a command is one that the probe has posted on its link.
func IsMessage(cmd []byte) bool {
	notes := decode(cmd)
	return len(notes) == 1 && notes[0].Kind == arrived
}
