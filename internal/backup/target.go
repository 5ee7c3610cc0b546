package backup

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// maxAncestors bounds the earlier clusters whose clients are told of a restore.
const maxAncestors = 16

// Target is a stopped node that is to be the only member of a new cluster.
type Target struct {
	ID     string
	Addr   string // the node corrects it when it starts
	Dir    string
	Stores storage.Stores // each that is nil is the default one in Dir
	Log    *slog.Logger
}

func (t Target) open() (*storage.Disk, error) {
	return storage.Examine(t.Dir, t.Stores, raftapi.Logger(t.Log))
}

func (t Target) alone() raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(t.ID), Address: raft.ServerAddress(t.Addr)}}}
}

// descendant returns the identity of the founder of a cluster that descends from parent.
func (t Target) descendant(parent uuid.UUID, earlier []uuid.UUID) (storage.Identity, error) {
	identity, err := storage.NewIdentity(t.ID)
	ancestors := append([]uuid.UUID{parent}, earlier...)
	identity.Stage = storage.Member
	identity.Lineage = storage.Lineage{
		Cluster:   uuid.NewSHA1(uuid.Nil, identity.Incarnation[:]),
		Founders:  []storage.Founder{{ID: t.ID, Addr: t.Addr, Incarnation: identity.Incarnation}},
		Ancestors: ancestors[:min(len(ancestors), maxAncestors)],
	}
	return identity, err
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
