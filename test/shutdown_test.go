package test

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// Raft that is shut down while it reads committed entries drops each batch of them by the toss of a coin.
// An FSM that was busy meanwhile may take the next, by another toss. So these tests try many times.
const shutdowns = 40

func oneEntryABatch(c *raft.Config) { c.MaxAppendEntries = 1 }

// slowShelf takes a second for each command.
type slowShelf struct {
	*shelf
	began chan struct{}
}

func (s slowShelf) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	s.began <- struct{}{}
	time.Sleep(time.Second)
	return s.shelf.Apply(c, cmd)
}

func TestNodeThatClosesAsItCatchesUpLeavesNoHoleInItsDatabase(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.TuneRaft = oneEntryABatch }, func(t *testing.T, b *bubble) {
		leader, follower, _ := b.roles()
		for i := range 10 {
			_, err := leader.Apply(bounded(t), []byte(strconv.Itoa(i)))
			must(t, err)
		}
		time.Sleep(heartbeatTimeout)
		must(t, follower.Close())
		for range shutdowns {
			dir := t.TempDir() // an empty database is rebuilt from the log
			database, err := openShelf(dir)
			must(t, err)
			service := slowShelf{database, make(chan struct{}, 10)}
			undo := b.alsoConfigure(func(c *raftonce.Config) { c.Service = service })
			b.start(follower)
			undo()
			follower.disk.reads.set(50 * time.Millisecond)
			<-service.began
			must(t, errors.Join(follower.Close(), database.Close()))
			follower.disk.reads.set(0)
			if err := follower.Err(); !errors.Is(err, raftonce.ErrClosed) || strings.Contains(follower.log.String(), "has stopped") {
				t.Errorf("the node has ended with %v", err)
			}

			database, err = openShelf(dir)
			must(t, err)
			stored := database.all()
			if must(t, database.Close()); !slices.Equal(stored, leader.service.all()[:len(stored)]) {
				t.Fatalf("the database has the commands %q", stored)
			}
		}
	})
}

// slowBatcher takes a second for each command.
type slowBatcher struct {
	raft.FSM // it is never asked for a snapshot
	began    chan struct{}
	commands []string
}

func (f *slowBatcher) ApplyBatch(logs []*raft.Log) []any {
	for _, l := range logs {
		if l.Type == raft.LogCommand {
			f.commands = append(f.commands, string(l.Data))
			f.began <- struct{}{}
			time.Sleep(time.Second)
		}
	}
	return make([]any, len(logs))
}

func TestProgramThatShutsItsRaftDownItselfAppliesNothingAfterAHole(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, all := &slowStore{InmemStore: raft.NewInmemStore()}, strings.Split("0123456789", "")
		config := raft.DefaultConfig()
		config.LocalID, config.LogOutput = "n1", io.Discard
		oneEntryABatch(config)
		addr, network := raft.NewInmemTransport("")
		must(t, raft.BootstrapCluster(config, store, store, raft.NewInmemSnapshotStore(), network, raft.Configuration{Servers: []raft.Server{{ID: "n1", Address: addr}}}))
		for i, cmd := range all {
			must(t, store.StoreLog(&raft.Log{Index: uint64(i + 2), Term: 1, Data: []byte(cmd)}))
		}
		for range shutdowns {
			f := &slowBatcher{began: make(chan struct{}, len(all))}
			_, network := raft.NewInmemTransport(addr)
			node, err := raftonce.NewRaft(config, f, store, store, raft.NewInmemSnapshotStore(), network, raftonce.AttachConfig{Logger: quiet})
			must(t, err)
			store.reads.set(50 * time.Millisecond)
			<-f.began
			must(t, errors.Join(node.Raft().Shutdown().Error(), node.Close()))
			if store.reads.set(0); !slices.Equal(f.commands, all[:len(f.commands)]) {
				t.Fatalf("the FSM has had the commands %q", f.commands)
			}
		}
	})
}
