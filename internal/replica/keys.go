package replica

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// fingerprint is what tells an honest retry from another use of the same key.
func fingerprint(cmd *wire.Command) (short [16]byte) {
	of := cmd.Body
	if len(cmd.Fingerprint) > 0 {
		of = cmd.Fingerprint
	}
	sum := sha256.Sum256(of)
	copy(short[:], sum[:])
	return short
}

func (s *state) keyBound() dedup.Bound {
	return dedup.Bound{Replies: s.Settings.MaxKeys, Bytes: s.Settings.MaxKeyBytes}
}

// keyLifetime allows, in a wrapper, for the step of an entry that this one has
// overtaken. A leader's step is at most that long.
func (m *Machine) keyLifetime() time.Duration {
	retention := m.state.Settings.KeyRetention
	if m.Wraps() {
		return retention + min(retention/8, 2*time.Second)
	}
	return retention
}

// decideKeyed runs cmd unless its key stops it.
func (m *Machine) decideKeyed(origin Origin, cmd *wire.Command) Decision {
	s := m.state
	if s.Settings.MaxKeys == 0 { // a plain snapshot has none, and the leader has yet to write them again
		return refuse(wire.Overtaken, outcome.ErrRestored)
	}
	digest := fingerprint(cmd)
	switch verdict, key := s.keys.Judge(string(cmd.Key), digest, s.keyBound()); verdict {
	case dedup.Duplicate:
		s.Duplicates++
		return Decision{Reply: key.Reply, Index: key.Index, Replayed: true}
	case dedup.Reused:
		return refuse(wire.KeyReused, fmt.Errorf("%w: %q", outcome.ErrKeyReused, cmd.Key))
	case dedup.Full:
		return refuse(wire.KeysFull, outcome.ErrTooManyKeys)
	default:
	}
	d := m.decideNew(origin, cmd)
	if d.Index != 0 {
		s.keys.Record(&dedup.Key{
			Name:        string(cmd.Key),
			Fingerprint: digest,
			Index:       d.Index,
			Expires:     s.Clock + m.keyLifetime(),
			Reply:       d.Reply,
		})
	}
	return d
}
