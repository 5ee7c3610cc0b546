package system

import (
	"net"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wal"
)

// SlowSync is the least that a sync takes in [RaftonceSlow]. Replicas that share a fast
// disk hide how many syncs a command waits for, one after the other. This shows it.
const SlowSync = 2 * time.Millisecond

func slowSyncs(cfg *raftonce.Config) error {
	l, err := net.Listen("tcp", cfg.Addr)
	cfg.Listener = slowHooks{l, filepath.Join(cfg.Dir, storage.LogDir)}
	return err
}

// slowHooks changes nothing of a node but its log's directory.
type slowHooks struct {
	net.Listener
	dir string
}

func (slowHooks) WrapTransport(t raft.Transport) raft.Transport { return t }
func (slowHooks) Now() time.Time                                { return time.Now() }
func (slowHooks) Started(harness.Inside)                        {}
func (h slowHooks) Stores(s *storage.Stores)                    { s.Segments = slowDir{wal.SystemDir(h.dir)} }

type slowDir struct{ wal.Dir }

func (d slowDir) Create(name string) (wal.File, error) {
	file, err := d.Dir.Create(name)
	return slowFile{file}, err
}

type slowFile struct{ wal.File }

// Sync holds its thread, as a slow disk would. Go's own timers are too coarse for this.
func (f slowFile) Sync() error {
	end := time.Now().Add(SlowSync)
	err := f.File.Sync()
	for rest := time.Until(end); rest > 0; rest = time.Until(end) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(int64(rest)))) // a signal only ends it early
	}
	return err
}
