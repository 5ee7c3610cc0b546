package load

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/raftonce/raftonce"
)

// Chain is the built-in service. Its state is a checksum of everything that it
// has seen, in order. It refuses some commands, and offers others again.
type Chain struct {
	// Second makes it the release with version 2, which rewords its errors, migrates the
	// checksum, and from then on sums differently.
	Second bool
	sum    uint32
}

// ChainCommand returns a command for a [Chain]. A few are large.
func ChainCommand(r *rand.Rand) []byte {
	cmd := binary.BigEndian.AppendUint64(nil, r.Uint64())
	if r.IntN(2000) == 0 {
		return bytes.Repeat(cmd, 1+r.IntN(16<<10))
	}
	return cmd
}

// Apply replies with the checksum.
func (s *Chain) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	s.sum = crc32.Update(s.sum, crc32.IEEETable, binary.BigEndian.AppendUint64(cmd, uint64(c.Now().UnixNano())))
	if s.Second && c.Version() >= 2 {
		s.sum++
	}
	reply := strconv.AppendUint(nil, uint64(s.sum), 16)
	if c.Origin().Kind == raftonce.FromSession {
		switch s.sum % 32 {
		case 0:
			if s.Second {
				reply = append(reply, strings.Repeat(" is refused", 40)...)
			}
			return nil, &raftonce.ServiceError{Code: 1, Message: string(reply)}
		case 1:
			c.Offer(reply)
		}
	}
	return reply, nil
}

// VersionRaised migrates.
func (s *Chain) VersionRaised(c *raftonce.Context, from uint64) {
	if s.Second && from < 2 && c.Version() >= 2 {
		s.sum = ^s.sum + uint32(c.Index())
		c.Offer([]byte("migrated"))
	}
}

// Snapshot returns the checksum.
func (s *Chain) Snapshot() (io.WriterTo, error) {
	return bytes.NewReader(binary.BigEndian.AppendUint32(nil, s.sum)), nil
}

// Restore reads the checksum.
func (s *Chain) Restore(r io.Reader) error { return binary.Read(r, binary.BigEndian, &s.sum) }
