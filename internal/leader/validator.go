package leader

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/internal/wire"
)

// validator decides which commands the leader will take.
type validator struct {
	maxBytes int
	check    func(cmd []byte) error // the user's, which may be slow; or nil
	format   func() uint64          // the log's
}

func (v validator) command(cmd *wire.Command) (wire.Status, error) {
	switch {
	case len(cmd.Body) > v.maxBytes:
		return wire.RefusedTooLarge, wire.TooLarge("a command", len(cmd.Body), v.maxBytes)
	case cmd.Refusal != wire.OK:
		return wire.Rejected, errors.New("only a leader may mark a command as refused")
	case cmd.IsLinks() && v.format() < wire.LaneFormat:
		return wire.Rejected, wire.NeedsLaneFormat("the receiver of a link")
	case v.check != nil && cmd.Op == wire.Apply:
		if err := v.callCheck(cmd.Body); err != nil {
			return wire.Rejected, fmt.Errorf("%w: %w", wire.ErrRejected, err)
		}
	}
	return wire.OK, nil
}

func (v validator) callCheck(body []byte) (err error) {
	defer func() {
		if p := recover(); p != nil { // or one command could bring down leader after leader
			err = fmt.Errorf("panic: %q", fmt.Sprint(p))
		}
	}()
	return v.check(body)
}

// batch puts a stand-in in place of each command that the leader will not take.
// It gives up once unwanted returns true.
func (v validator) batch(commands wire.Commands, unwanted func() bool) (_ wire.Commands, whole bool) {
	var changed wire.Commands // stays empty until a command is refused
	for i, cmd := range commands.All() {
		if v.check != nil && unwanted() {
			return wire.Commands{}, false
		}
		status, err := v.command(&cmd)
		if err == nil && changed.Len() == 0 {
			continue
		}
		if changed.Len() == 0 {
			changed, _ = commands.Cut(i)
		}
		if err != nil {
			if cmd.IsLinks() {
				cmd.Cursor = nil // a link stops at a refusal
			}
			cmd = wire.Command{Refusal: status, Body: wire.ReplyBecause(status, err).Body, Cursor: cmd.Cursor}
		}
		changed.Add(cmd.Encode())
	}
	if changed.Len() == 0 {
		return commands, true
	}
	return changed, true
}
