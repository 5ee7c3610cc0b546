package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/wal"
	"github.com/raftonce/raftonce/internal/wire"
)

// IdentityKey is in the stable store, beside raft's votes, so that a node cannot
// lose those and still think itself the node that cast them.
const IdentityKey = "raftonce.identity"

// movedLayout is the Format of an identity whose log has moved to segments. The first
// release refuses it, and so never takes that log for an empty one. It ends with a checksum.
const movedLayout = 2

// Stage is how far a node has come towards being a member.
type Stage string

// A founder goes from New through Founding to Member, and a newcomer through
// the others.
const (
	New        Stage = "new"         // it does not know its cluster
	Founding   Stage = "founding"    // it has yet to store the first configuration
	Joining    Stage = "joining"     // it has yet to be admitted, and speaks no raft
	CatchingUp Stage = "catching-up" // it takes the log, and stays out of elections
	CaughtUp   Stage = "caught-up"   // it holds its admission, and asks for a vote
	Member     Stage = "member"
)

var stages = []Stage{New, Founding, Joining, CatchingUp, CaughtUp, Member}

// Identity is who a node is.
type Identity struct {
	Format      int       `json:"format"`
	ID          string    `json:"id"`
	Incarnation uuid.UUID `json:"incarnation"` // drawn when the disk was empty
	Stage       Stage     `json:"stage"`
	Lineage
	// Log ties the node to its segments, once it has moved to them.
	Log wal.ID `json:"log,omitempty,string"`

	// Admission is the entry that added this incarnation; zero for a founder.
	Admission Admission `json:"admission,omitzero"`
	// Successors has the latest Admission.Index heard from each ID, by which an
	// earlier incarnation that comes back is known.
	Successors map[string]uint64 `json:"successors,omitempty"`
	// Disputed is set once a node that founded a cluster alone has been called on as a
	// member of another.
	Disputed bool `json:"disputed,omitempty"`
}

// Lineage is who a cluster is.
type Lineage struct {
	Cluster  uuid.UUID `json:"cluster,omitzero"`
	Founders []Founder `json:"founders,omitempty"`
	// Ancestors are the clusters from whose state this one was restored or
	// recovered, latest first. Their clients are let in, to be told so.
	Ancestors []uuid.UUID `json:"ancestors,omitempty"`
}

// Founder is one of a cluster's first members.
type Founder struct {
	ID          string    `json:"id"`
	Addr        string    `json:"addr"`
	Incarnation uuid.UUID `json:"incarnation"`
}

// Admission is the place of a configuration in the log.
type Admission struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// NewIdentity returns that of a node with an empty disk.
func NewIdentity(id string) (Identity, error) {
	incarnation, err := uuid.NewRandom()
	return Identity{Format: wire.Layout, ID: id, Incarnation: incarnation, Stage: New}, err
}

// LoadIdentity returns the stored identity, or nil.
func (d *Disk) LoadIdentity() (*Identity, error) {
	stored, err := get(d.Stable, IdentityKey)
	if err != nil {
		return nil, fmt.Errorf("cannot read the node's identity: %w", err)
	}
	if stored == nil {
		return nil, nil
	}
	identity, err := decodeIdentity(stored)
	if err != nil && !errors.Is(err, wire.ErrFormat) {
		err = fmt.Errorf("the node's identity is corrupt: %w; %s", err, WayOut)
	}
	return identity, err
}

func decodeIdentity(stored []byte) (*Identity, error) {
	identity := new(Identity)
	// Unmarshal goes on past a field of another type, as a later format may have.
	switch err := json.Unmarshal(stored, identity); {
	case identity.Format > movedLayout:
		return nil, wire.CheckFormat(uint64(identity.Format), movedLayout)
	case err != nil:
		return nil, err
	case identity.Format < 1 || !slices.Contains(stages, identity.Stage):
		return nil, fmt.Errorf("it has format %d and stage %q", identity.Format, identity.Stage)
	case identity.Format == movedLayout && !hasChecksum(stored):
		return nil, errors.New("its checksum is wrong")
	}
	return identity, nil
}

// SaveIdentity returns when the identity is on disk. Its Format and Log are the disk's to say.
func (d *Disk) SaveIdentity(identity Identity) error {
	d.saving <- struct{}{}
	defer func() { <-d.saving }()
	return d.storeIdentity(identity, d.log.id())
}

// storeIdentity needs d.saving.
func (d *Disk) storeIdentity(identity Identity, log wal.ID) error {
	if identity.Format, identity.Log = wire.Layout, log; log != 0 {
		identity.Format = movedLayout
	}
	encoded, err := json.Marshal(identity)
	if err != nil {
		return err
	}
	if log != 0 {
		encoded = withChecksum(bytes.TrimSuffix(encoded, []byte("}")))
	}
	return d.Stable.Set([]byte(IdentityKey), encoded)
}

const checksumBytes = len(`,"checksum":"12345678"}`)

// withChecksum ends an object in JSON with one more field: the CRC-32 of all before it.
func withChecksum(fields []byte) []byte {
	return fmt.Appendf(nil, `%s,"checksum":"%08x"}`, fields, crc32.ChecksumIEEE(fields))
}

func hasChecksum(stored []byte) bool {
	return bytes.Equal(stored, withChecksum(stored[:max(len(stored)-checksumBytes, 0)]))
}

// Identify returns the identity of node id, which is new if the disk is empty.
func (d *Disk) Identify(id string) (Identity, error) {
	identity, err := d.identify(id)
	if err != nil {
		return Identity{}, d.Blame(err)
	}
	return identity, nil
}

func (d *Disk) identify(id string) (none Identity, _ error) {
	stored, err := d.LoadIdentity()
	if err != nil {
		return none, err
	}
	last, err := d.Log.LastIndex()
	newest, listErr := d.Newest()
	if err = errors.Join(err, listErr); err != nil {
		return none, err
	}
	switch empty := last == 0 && newest.Index == 0; {
	case stored == nil && !empty:
		return none, fmt.Errorf("it has a log or a snapshot, but no record of whose they are; %s; %s", checkStores, WayOut)
	case stored == nil:
		identity, err := NewIdentity(id)
		if err != nil {
			return none, err
		}
		if err := d.SaveIdentity(identity); err != nil {
			return none, cannotWrite(err)
		}
		return identity, nil
	case stored.ID != id:
		return none, fmt.Errorf("it belongs to node %q; start it with that ID, or give this node an empty directory of its own", stored.ID)
	case empty && (stored.Stage == Member || stored.Stage == CaughtUp):
		return none, fmt.Errorf("its log and snapshots are gone; %s; %s", checkStores, WayOut)
	}
	return *stored, nil
}
