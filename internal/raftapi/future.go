package raftapi

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/hashicorp/raft"
)

// Wait returns f's error, or raft.ErrRaftShutdown once giveUp is closed. Nobody
// else may wait for f.
//
// A raft that shuts down never answers for entries that have committed and wait
// for the state machine. Its futures have an exported field, ShutdownCh, that
// ends such a wait, but raft leaves it nil and hides their type. Only Error
// reads the field, so setting it here races with nothing.
func Wait(f raft.Future, giveUp chan struct{}) error {
	if v := reflect.Indirect(reflect.ValueOf(f)); v.Kind() == reflect.Struct {
		if field := v.FieldByName("ShutdownCh"); field.CanSet() && field.Type() == reflect.TypeOf(giveUp) {
			field.Set(reflect.ValueOf(giveUp))
		}
	}
	return f.Error()
}

// Await is Wait until ctx ends. The request may still take effect after that.
func Await(ctx context.Context, f raft.Future) error {
	giveUp := make(chan struct{})
	defer context.AfterFunc(ctx, func() { close(giveUp) })()
	err := Wait(f, giveUp)
	if errors.Is(err, raft.ErrRaftShutdown) && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// ChangeMembers makes a change of membership, and waits for it until ctx ends. Raft takes one
// at a time, and would hold its caller for the whole timeout.
func ChangeMembers(ctx context.Context, request func(timeout time.Duration) raft.IndexFuture) (index uint64, err error) {
	for {
		f := request(100 * time.Millisecond)
		switch err := Await(ctx, f); {
		case err == nil:
			return f.Index(), nil
		case !errors.Is(err, raft.ErrEnqueueTimeout):
			return 0, err
		case ctx.Err() != nil:
			return 0, ctx.Err()
		}
	}
}
