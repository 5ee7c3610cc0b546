package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/raftonce/raftonce/cmd/raftonce/internal/inspect"
)

func inspectDirectory(ctx context.Context, t *tool, _ []string) error {
	out := bufio.NewWriter(t.stdout)
	t.stdout = out
	scope := inspect.Scope{From: t.from, To: cmp.Or(t.to, math.MaxUint64), Snapshots: t.from == 0 && t.to == 0}
	err := inspect.Dir(t.dir, scope, func(line inspect.Line) error {
		return cmp.Or(ctx.Err(), show(t, line, line.String()))
	})
	return errors.Join(err, out.Flush())
}
