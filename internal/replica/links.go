package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/raftonce/raftonce/internal/wire"
)

// This file has both ends of a link, as the replicated state sees them.

var errUnknownToReceiver = fmt.Errorf("%w: its service does not know the command, at least until it is upgraded", wire.ErrRejected)

// draw returns a number that is not 0, and that other arguments will not give.
func draw(from []byte, numbers ...uint64) uint64 {
	from = slices.Clone(from)
	for _, n := range numbers {
		from = binary.BigEndian.AppendUint64(from, n)
	}
	sum := sha256.Sum256(from)
	return binary.BigEndian.Uint64(sum[:]) | 1
}

// setLink stores a link's new state. Items are replaced and never modified, so views may share them.
func (ls *lanes) setLink(link wire.LinkItem) {
	if ls.links == nil {
		ls.links = map[string]*wire.LinkItem{}
	}
	ls.links[link.Lane] = &link
	ls.noteLink(link.Lane)
}

func (ls *lanes) noteLink(name string) {
	if ls.changedLinks != nil {
		ls.changedLinks[name] = true
	}
}

func (ls *lanes) sortedLinks() (links []*wire.LinkItem) {
	for _, name := range slices.Sorted(maps.Keys(ls.links)) {
		links = append(links, ls.links[name])
	}
	return links
}

// adoptLanes takes no mark away: a leader that lacks a link must not give its messages to the handler of effects.
func (j *judge) adoptLanes(r *wire.Lanes) {
	ls := &j.state.lanes
	ls.Settings = r.LaneSettings
	for _, name := range r.Mark {
		if ls.links[name] == nil {
			ls.setLink(wire.LinkItem{Lane: name, Sender: draw([]byte(name), r.Seed)})
			j.result.noteLane(name)
		}
	}
}

func (j *judge) bind(r *wire.Bind) {
	ls := &j.state.lanes
	if link := ls.links[r.Lane]; link != nil {
		ls.setLink(wire.LinkItem{
			Lane: link.Lane, Sender: link.Sender, Receiver: r.Receiver, Delivered: r.Delivered, Left: link.Left, Ahead: link.Ahead || r.Ahead,
		})
		j.result.noteLane(r.Lane)
	}
}

func (j *judge) resetLink(r *wire.ResetLink, v *Verdict) {
	ls := &j.state.lanes
	link := ls.links[r.Lane]
	if v.NotFound = link == nil || (r.How == wire.ForgetLink && ls.byName[r.Lane] != nil); v.NotFound {
		return
	}
	switch changed := *link; r.How {
	case wire.ForgetAhead:
		changed.Ahead = false
		ls.setLink(changed)
	case wire.ForgetPosition:
		ls.setLink(wire.LinkItem{Lane: link.Lane, Sender: link.Sender, Receiver: link.Receiver, Left: link.Left, Accepts: true})
	case wire.ForgetReceiver:
		ls.setLink(wire.LinkItem{Lane: link.Lane, Sender: link.Sender, Left: link.Left, Accepts: true})
	case wire.ForgetLink:
		delete(ls.links, r.Lane)
		ls.noteLink(r.Lane)
	}
	j.result.noteLane(r.Lane)
}

// decideLinked decides a command that has come by a link. One that is refused leaves the cursor,
// so that those which were sent behind it are refused as well, and none overtakes it.
func (j *judge) decideLinked(epoch uint64, cmd *wire.Command) Decision {
	table := j.state.sessions
	own, _ := table.Get(epoch)
	if own.Name == "" {
		return refuse(wire.NoName, wire.ErrNoName)
	}
	if !bytes.Equal(table.Name(own.Name).Cursor, cmd.Expect) {
		return refuse(wire.CursorMoved, wire.ErrCursorMoved)
	}
	var d Decision
	if cmd.Op == wire.Apply {
		d = j.decide(Origin{Kind: FromSession, Session: epoch, Link: own.Name}, cmd)
	} else {
		d = Decision{Reply: wire.Reply{}.Encode(), Index: j.state.Index}
	}
	if d.untouched { // shards switch to a release one by one, and a later attempt may find this one ready
		return refuse(wire.Rejected, errUnknownToReceiver)
	}
	if d.Index != 0 {
		table.SetCursor(epoch, bytes.Clone(cmd.Cursor))
	}
	return d
}
