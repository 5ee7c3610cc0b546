package replica

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/wire"
)

// This file has what the log's format says of replies.

func (s *state) allowsRewording() bool { return s.Versions.Format >= wire.WordingFormat }

// replyOf returns what to answer for a result of the user's.
func (s *state) replyOf(body []byte, err error) wire.Reply {
	limit := s.Settings.MaxMessageBytes
	if wire.RealError(err) != nil && s.allowsRewording() {
		limit = max(limit, wire.MaxWording)
	}
	return wire.ReplyOf(body, err, limit)
}

// serviceReplyOf also sees to it that a client can tell ErrUnknownCommand.
func (s *state) serviceReplyOf(body []byte, err error) wire.Reply {
	reply := s.replyOf(body, err)
	if reply.Status != wire.Failed || reply.Code != 0 || !s.allowsRewording() || !errors.Is(err, wire.ErrUnknownCommand) {
		return reply
	}
	if !wire.SaysUnknown(string(reply.Body)) {
		reply.Body = fmt.Appendf(nil, "%v: %s", wire.ErrUnknownCommand, reply.Body)
	}
	reply.Body, reply.Untouched = reply.Body[:min(len(reply.Body), wire.MaxWording)], wire.IsUntouched(err)
	return reply
}

// replySize says what a stored reply counts for, and is nil if that is its length.
func (s *state) replySize() dedup.Size {
	if s.allowsRewording() {
		return wire.StoredSize
	}
	return nil
}

func (s *state) sizeReplies() {
	s.sessions.SizeBy(s.replySize())
	s.keys.SizeBy(s.replySize())
}

func (s *state) mixReply(reply *wire.Reply, encoded []byte) {
	switch {
	case reply.Status == wire.OK || !s.allowsRewording() || !reply.IsWorded():
		s.mix(hashReply, encoded)
	case reply.Untouched:
		s.mix(hashUnknown, nil)
	default:
		s.mix(hashWorded, []byte{byte(reply.Status)})
		s.mixNumber(uint64(reply.Code))
	}
}
