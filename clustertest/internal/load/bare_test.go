package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
)

// bare gives every entry to the witness as a new command, as a plain FSM does.
type bare struct {
	raft.FSM // it is never asked for a snapshot
	machine  *solo.Machine
}

func (b bare) Apply(l *raft.Log) any {
	reply, _ := b.machine.Submit(l.Data) // a nil reply fails the checks
	return reply
}

type mute struct{ raftonce.Service }

func (mute) Apply(*raftonce.Context, []byte) ([]byte, error) { return nil, nil }

// deaf is a transport whose node can be kept from hearing its followers.
type deaf struct {
	*raft.InmemTransport
	on atomic.Bool
}

func (d *deaf) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	time.Sleep(time.Millisecond) // or a retry loop would freeze the fake clock
	if err := d.InmemTransport.AppendEntries(id, to, req, resp); err != nil || !d.on.Load() {
		return err
	}
	return errors.New("the answer was lost")
}

func (*deaf) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func startBare(t *testing.T) map[*raft.Raft]*deaf {
	var (
		members    raft.Configuration
		transports []*deaf
	)
	for i := range 3 {
		addr, inmem := raft.NewInmemTransport(raft.ServerAddress(fmt.Sprint("n", i)))
		for _, other := range transports {
			inmem.Connect(other.LocalAddr(), other.InmemTransport)
			other.Connect(addr, inmem)
		}
		transports = append(transports, &deaf{InmemTransport: inmem})
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(addr), Address: addr})
	}
	nodes := map[*raft.Raft]*deaf{}
	for _, transport := range transports {
		cfg, store := raft.DefaultConfig(), raft.NewInmemStore()
		cfg.LocalID, cfg.LogOutput = raft.ServerID(transport.LocalAddr()), io.Discard
		machine := solo.New(NewWitness(mute{}), 0, time.Now())
		r, err := raft.NewRaft(cfg, bare{machine: machine}, store, store, raft.NewInmemSnapshotStore(), transport)
		if err == nil {
			t.Cleanup(func() { _ = r.Shutdown().Error() })
			err = r.BootstrapCluster(members).Error()
		}
		if err != nil {
			t.Fatal(err)
		}
		nodes[r] = transport
	}
	return nodes
}

func TestBareRaftWithRetriesFailsTheChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := startBare(t)
		// submit retries until a leader answers, as users of raft do.
		submit := func(cmd []byte, loseAnswers bool) []byte {
			for range 1000 {
				time.Sleep(100 * time.Millisecond)
				for r, transport := range nodes {
					if r.Barrier(0).Error() != nil {
						continue
					}
					transport.on.Store(loseAnswers)
					future := r.Apply(cmd, 0)
					if future.Error() == nil {
						return future.Response().([]byte)
					}
					transport.on.Store(false)
					loseAnswers = false
				}
			}
			t.Fatal("no leader answered")
			return nil
		}

		h := NewHistory()
		round := func(loseAnswers bool) error {
			c := h.begin(1, h.newCommand([]byte("pay"), "", false))
			c.accepted = true
			h.finish(c, submit(c.body, loseAnswers), nil)
			ledger := parseLines(submit(request(opRead, h.position, binary.AppendUvarint(nil, linesAtOnce)), false))
			return errors.Join(h.check(ledger, filepath.Join(t.TempDir(), "history.html"))...)
		}
		if err := round(false); err != nil {
			t.Fatalf("with no fault: %v", err)
		}
		err := round(true)
		for _, want := range []string{"command 2 applied twice", "not linearizable"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}
