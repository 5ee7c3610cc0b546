package wire

import (
	"encoding/binary"
	"slices"
	"time"
)

// A Durable keeps the library's state as rows. The first byte of a row's key says what it holds. The
// rows from HeadRow to LaneEffectRow hold items, and are in the order of a snapshot.
const (
	RestoringRow byte = iota + 1 // is written before a Restore, which must take it away
	PlaceRow                     // a Place
	HeadRow
	SessionRow // then the epoch; then, for what belongs to the session, one of the kinds below
	NameRow    // then the name
	TimerRow   // then its number, as for the next two
	OfferRow
	EffectRow
	LanesRow
	LinkRow       // then its lane
	LaneEffectRow // then its number
	KeyOrderRow   // a KeyOrder
	KeyRow        // then the key; a StoredKey
)

// What follows a session's row.
const (
	ReplyRow byte = iota + 1 // then the sequence number
	MailboxRow
	EventRow // then its number
)

// RowLayout is the version of all this, and starts a Place.
const RowLayout = 1

// NumberedKey returns prefix and a number, so that keys sort as their numbers do.
func NumberedKey(prefix []byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, len(prefix)+8), prefix...), number)
}

// NamedKey returns the key of a row of that kind.
func NamedKey(kind byte, name string) []byte { return slices.Concat([]byte{kind}, []byte(name)) }

// Place is what the rows say of themselves. Replicas need not agree on it.
type Place struct {
	Owner   [16]byte // the stores whose log has been applied
	Applied uint64   // the last entry, of any kind

	FirstOffer uint64 // the number of the oldest that waits
	// Keys are numbered as they are stored. Those below FirstKey have expired, and those
	// below SweptKey have no rows any more.
	SweptKey, FirstKey, NextKey uint64
	KeyBytes                    int
}

// StoredKey is a key, but for its name.
type StoredKey struct {
	Number      uint64
	Fingerprint [16]byte
	Index       uint64
	Reply       []byte
}

// KeyOrder says which key has a number, and all that its expiry needs.
type KeyOrder struct {
	Name    string
	Expires time.Duration
	Cost    int
}

// Row is the value of a row that holds no item.
type Row interface {
	value
	isRow()
}

func (*Place) isRow()     {}
func (*StoredKey) isRow() {}
func (*KeyOrder) isRow()  {}

// EncodeRow returns a row's value, in memory of its own.
func EncodeRow(r Row) ([]byte, error) { return encode(make([]byte, 0, 48), r) }

// DecodeRow is the inverse of EncodeRow.
func DecodeRow(encoded []byte, into Row) error { return decode(encoded, into) }

// EncodeItem returns the value of a row that holds an item, in memory of its own.
func EncodeItem(item Item) ([]byte, error) { return items.append(make([]byte, 0, 48), item) }

// DecodeItem is the inverse of EncodeItem.
func DecodeItem(encoded []byte) (Item, error) { return items.decode(encoded) }

func (p *Place) code(c *coder) {
	layout := uint64(RowLayout)
	if c.uint(&layout); c.err == nil {
		if c.err = CheckFormat(layout, RowLayout); c.err != nil {
			return
		}
	}
	c.id(&p.Owner)
	for _, number := range []*uint64{&p.Applied, &p.FirstOffer, &p.SweptKey, &p.FirstKey, &p.NextKey} {
		c.uint(number)
	}
	c.count(&p.KeyBytes)
	c.require(p.SweptKey <= p.FirstKey && p.FirstKey <= p.NextKey, "the keys' numbers are out of order")
}

func (k *StoredKey) code(c *coder) {
	c.uint(&k.Number)
	c.id(&k.Fingerprint)
	c.uint(&k.Index)
	c.bytes(&k.Reply, maxReply)
}

func (k *KeyOrder) code(c *coder) {
	c.string(&k.Name, MaxLabel)
	c.duration(&k.Expires)
	c.count(&k.Cost)
}
