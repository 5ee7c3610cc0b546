package disk

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/raftonce/raftonce/internal/storage"
)

// Flip inverts one bit of a store, and says where. It returns "" if it has found nothing to damage.
// The node must be down.
func (d *Disk) Flip(store Store, rng *rand.Rand) (where string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, sizes := d.contents, d.contents.segments.Sizes()
	flipped := func(b []byte) []byte {
		b = slices.Clone(b)
		b[rng.IntN(len(b))] ^= 1 << rng.IntN(8)
		return b
	}
	switch identity := c.values[storage.IdentityKey]; {
	case store == Log && len(sizes) > 0:
		name := slices.Sorted(maps.Keys(sizes))[rng.IntN(len(sizes))]
		offset := rng.Int64N(sizes[name]>>rng.IntN(8) + 1) // most of a file is unused, so its start is favoured
		c.segments.Flip(name, offset, 1<<rng.IntN(8))
		return fmt.Sprintf("byte %d of %s", offset, name)
	case store == Stable && bytes.Contains(identity, []byte(`"checksum"`)): // it gets one when the log moves
		c.values[storage.IdentityKey] = flipped(identity)
		return "the identity"
	case store == Snapshots && len(c.snapshots) > 0:
		c.snapshots[0] = &snapshot{c.snapshots[0].meta, flipped(c.snapshots[0].content)}
		return "the newest snapshot"
	}
	return ""
}
