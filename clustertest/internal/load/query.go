package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// A reading is a query that was answered.
type reading struct {
	register, found uint64
	start, end      time.Duration
	onNode          bool // by Node.Query
}

// Query answers with what is in a register, and then with its service's answer
// if that was asked for.
func (w *Witness) Query(c *raftonce.QueryContext, query []byte) ([]byte, error) {
	if len(query) < headerBytes {
		return nil, errors.New("this query is not from the schedule")
	}
	var (
		found = w.head.Registers[binary.BigEndian.Uint64(query[1:])%registers]
		reply []byte
		err   error
	)
	if query[0] == opRun {
		reply, err = w.Inner.Query(c, query[headerBytes:])
	}
	return prefix(found, reply, err)
}

func (l *Load) nextQuery(r *rand.Rand, register uint64) []byte {
	if l.Query == nil {
		return request(opRead, register, nil)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return request(opRun, register, l.Query(r))
}

// ask queries, one at a time, until ctx or the session ends.
func (l *Load) ask(ctx context.Context, client *raftonce.Client, r *rand.Rand) {
	for {
		select {
		case <-time.After(2 * l.Tempo.Beat):
		case <-client.Done():
			return
		case <-ctx.Done():
			return
		}
		read := reading{register: r.Uint64N(registers), start: l.now()}
		reply, err := client.Query(ctx, l.nextQuery(r, read.register))
		found, unreadable := (&call{reply: reply, err: err}).previous()
		switch {
		case ctx.Err() != nil || errors.Is(err, raftonce.ErrClosed) || errors.Is(err, raftonce.ErrSessionExpired):
		case unreadable != nil:
			l.fail(errors.Join(fmt.Errorf("a query got %.80q", reply), err))
		default:
			read.found, read.end = found, l.now()
			l.noteReading(read)
		}
	}
}

// askNodes makes one call of Node.Query after another, until ctx ends. Any may fail, since its node may be cut off.
func (l *Load) askNodes(ctx context.Context, r *rand.Rand) {
	for pace := time.Tick(4 * l.Tempo.Beat); ctx.Err() == nil; <-pace {
		read := reading{register: r.Uint64N(registers), start: l.now()}
		calling, cancel := context.WithTimeout(ctx, tempo.UpTo(r, l.Tempo.Heartbeats(4)))
		reply, err := l.NodeQuery(calling, l.nextQuery(r, read.register))
		cancel()
		if found, unreadable := (&call{reply: reply, err: err}).previous(); unreadable == nil {
			read.found, read.end, read.onNode = found, l.now(), true
			l.noteReading(read)
		} else if !errors.Is(err, raftonce.ErrNotApplied) {
			l.fail(errors.Join(fmt.Errorf("a query on a node got %.80q", reply), err))
		}
	}
}
