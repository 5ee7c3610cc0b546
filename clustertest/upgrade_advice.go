package clustertest

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
	"github.com/raftonce/raftonce/clustertest/internal/unlike"
	"github.com/raftonce/raftonce/internal/pack"
	"github.com/raftonce/raftonce/internal/replica"
)

// This file puts what CheckUpgrade has found into words.

// switchVersion is that for which new behaviour has to wait.
func (u *upgrade) switchVersion() (version uint64, until string) {
	if u.next.Version == u.old.Version {
		return u.old.Version + 1, fmt.Sprintf("until Context.Version is %d, and give the new release that Version", u.old.Version+1)
	}
	return u.next.Version, fmt.Sprintf("until Context.Version is %d", u.next.Version)
}

// explain says how the releases differ in one step before the switch, and what to do.
func (u *upgrade) explain(old, next result) string {
	version, until := u.switchVersion()
	switch field := refusedField(old, next); {
	case field != "":
		return fmt.Sprintf("only one release refuses %s as unknown; keep the old handler and its type, and add the new one with Since(%d)", field, version)
	case old.unknown() && !next.unknown():
		return fmt.Sprintf("the old release does not know it, and the new one runs it; give its handler Since(%d), or return ErrUnknownCommand %s", version, until)
	case next.unknown() && !old.unknown():
		return "the new release does not know it; keep its handler for as long as a log may hold the command"
	}
	hint := u.hintAtCommands(old, next, until)
	for i, was := range old.traces[:min(len(old.traces), len(next.traces))] {
		now := next.traces[i]
		if was.Role != now.Role || was.Name != now.Name {
			break
		}
		if !bytes.Equal(was.Value, now.Value) {
			return fmt.Sprintf("the %s %q differs; %s%s", now.Role, now.Name, advise(pack.Explain(now.Type, was.Value, now.Value), until), hint)
		}
	}
	what := "the releases emit, or answer a delivery, differently"
	if code(old.err) != code(next.err) || (old.err == nil) != (next.err == nil) || !bytes.Equal(old.reply, next.reply) {
		what = fmt.Sprintf("the old release gives %.200s, and the new one %.200s", withCode(old), withCode(next))
	}
	return fmt.Sprintf("%s; keep the old behaviour %s%s", what, until, hint)
}

// refusedField names the field, if any, for which a strict handler of only one release has refused a command.
func refusedField(old, next result) string {
	for _, now := range next.traces {
		was, found := taken(old, now.Name, now.Value)
		if !found || now.Role != replica.Taken || old.unknown() == next.unknown() {
			continue
		}
		strict := now.Type
		if old.unknown() {
			strict = was.Type
		}
		if known, err := pack.Recode(strict, now.Value); err == nil {
			if d := pack.Explain(strict, now.Value, known); d.Change == pack.Removed {
				return d.Field
			}
		}
	}
	return ""
}

func code(err error) int {
	if own := new(raftonce.ServiceError); errors.As(err, &own) {
		return own.Code
	}
	return 0
}

func withCode(r result) string {
	if code(r.err) != 0 {
		return fmt.Sprintf("code %d with %s", code(r.err), r)
	}
	return r.String()
}

// hintAtCommands names a field of the step's commands that only the new release sees.
func (u *upgrade) hintAtCommands(old, next result, until string) string {
	for _, now := range next.traces {
		was, found := taken(old, now.Name, now.Value)
		if !found || now.Role != replica.Taken {
			continue
		}
		seen, err := pack.Recode(was.Type, now.Value)
		if d := pack.Explain(now.Type, seen, now.Value); err == nil && d.Change == pack.AddedSet {
			return fmt.Sprintf("; the old release cannot see %s, so ignore that %s", d.Field, until)
		}
	}
	return ""
}

func taken(r result, name string, value []byte) (_ replica.Trace, found bool) {
	i := slices.IndexFunc(r.traces, func(t replica.Trace) bool {
		return t.Role == replica.Taken && t.Name == name && bytes.Equal(t.Value, value)
	})
	if i < 0 {
		return replica.Trace{}, false
	}
	return r.traces[i], true
}

func advise(d pack.Difference, until string) string {
	switch d.Change {
	case pack.AddedZero:
		return fmt.Sprintf("tag %s omitzero", d.Field)
	case pack.AddedSet:
		return fmt.Sprintf("tag %s omitzero, and leave it zero %s", d.Field, until)
	case pack.Removed:
		return fmt.Sprintf("keep %s, under that name and with the tags that it had", d.Field)
	default:
		return fmt.Sprintf("leave %s as the old release has it %s", d.Field, until)
	}
}

// explainKey returns what to do if clients of the two releases would send one request as different bytes, or "".
func (u *upgrade) explainKey(cmd []byte, old, next result) string {
	for _, now := range next.traces {
		was, found := taken(old, now.Name, now.Value)
		if !found || now.Role != replica.Taken || !bytes.Equal(cmd, slices.Concat([]byte{byte(len(now.Name))}, []byte(now.Name), now.Value)) {
			continue
		}
		first, err := pack.Recode(was.Type, now.Value)
		if err != nil {
			continue
		}
		retry, err := pack.Recode(now.Type, first)
		if err != nil {
			return fmt.Sprintf("the new release cannot read what an old client sends (%v); keep the types of its fields", err)
		}
		if !bytes.Equal(first, retry) {
			_, until := u.switchVersion()
			return advise(pack.Explain(now.Type, first, retry), until)
		}
	}
	return ""
}

var errArrived = errors.New("the run has reached its point")

// blameSnapshot adds to the failure, if any, of a run from p the field that is not as after a replay.
func (t *trial) blameSnapshot(p point, failure error, advice string) error {
	if failure == nil {
		return nil
	}
	failure = fmt.Errorf("with a snapshot taken before %s, %w", t.name(p.step), failure)
	field := ""
	_ = t.with(func(replayed raftonce.Service) error {
		_, err := t.follow(replayed, point{}, func(_ *solo.Machine, step int) error {
			if step == p.step {
				return errArrived
			}
			return nil
		})
		if _, durable := replayed.(raftonce.Durable); durable || !errors.Is(err, errArrived) {
			return nil
		}
		return t.with(func(restored raftonce.Service) error {
			if _, err := t.machine(restored, p); err == nil {
				field = unlike.Field(reflect.ValueOf(replayed), reflect.ValueOf(restored))
			}
			return nil
		})
	})
	if field == "" {
		return failure
	}
	return fmt.Errorf("%w; %s is not what it is after a replay, so %s", failure, field, advice)
}
