package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/raftonce/raftonce/internal/tcp"
)

// done is the result of a command that has nothing else to tell.
type done struct {
	Done string `json:"done"`
}

// order runs one request, and says what it did.
func order(ctx context.Context, t *tool, result string, request func(context.Context) error) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	if err := request(ctx); err != nil {
		return err
	}
	return show(t, done{result}, result)
}

func listMembers(ctx context.Context, t *tool, _ []string) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	members, err := t.client.Members(ctx)
	if err != nil {
		return err
	}
	type line struct {
		ID   string `json:"id"`
		Addr string `json:"addr"`
		Role string `json:"role"`
	}
	lines, rows := []line{}, [][]string{}
	for _, m := range members {
		lines, rows = append(lines, line{m.ID, m.Addr, m.Role}), append(rows, []string{word(m.ID), word(m.Addr), m.Role})
	}
	return show(t, lines, table("ID ADDRESS ROLE", rows))
}

func addMember(ctx context.Context, t *tool, args []string) error {
	addr, err := tcp.DialAddress(args[1])
	if err != nil {
		return usageError(err.Error())
	}
	return order(ctx, t, word(args[0])+" is a voter", func(ctx context.Context) error { return t.client.Add(ctx, args[0], addr) })
}

func removeMember(ctx context.Context, t *tool, args []string) error {
	return order(ctx, t, "removed "+word(args[0]), func(ctx context.Context) error { return t.client.Remove(ctx, args[0]) })
}

func transfer(ctx context.Context, t *tool, args []string) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	leader, err := t.client.Transfer(ctx, strings.Join(args, ""))
	if err != nil {
		return err
	}
	return show(t, map[string]string{"leader": leader}, word(leader)+" leads")
}

func takeSnapshot(ctx context.Context, t *tool, _ []string) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	s, err := t.client.Snapshot(ctx)
	if err != nil {
		return err
	}
	return show(t, s, fmt.Sprintf("%s has a snapshot at entry %d, of %s", word(s.Node), s.Index, size(s.Bytes)))
}

func mendMember(ctx context.Context, t *tool, args []string) error {
	id := args[0]
	if err := t.confirm(ctx, fmt.Sprintf("The state of node %s will be replaced with the leader's.", word(id))); err != nil {
		return err
	}
	return order(ctx, t, "mended node "+word(id), func(ctx context.Context) error { return t.client.Mend(ctx, id) })
}
