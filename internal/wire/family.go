package wire

import "math"

// A family is the types that may stand in one place. Each is coded behind its kind, which is a number.
type family[V value] struct {
	kindOf  func(V) uint8
	members map[uint8]func() V
}

// newFamily takes a function for each member, which returns a new one.
func newFamily[V value](kindOf func(V) uint8, members ...func() V) family[V] {
	f := family[V]{kindOf, map[uint8]func() V{}}
	for _, member := range members {
		f.members[kindOf(member())] = member
	}
	if len(f.members) != len(members) {
		panic("wire: two members of a family share a kind")
	}
	return f
}

func (f family[V]) code(c *coder, v *V) {
	var kind uint8
	if !c.decoding {
		kind = f.kindOf(*v)
	}
	bounded(c, &kind, math.MaxUint8)
	if c.decoding {
		member := f.members[kind]
		if c.require(member != nil, "unknown kind"); c.err != nil {
			return
		}
		*v = member()
	}
	(*v).code(c)
}

func (f family[V]) append(buf []byte, v V) ([]byte, error) {
	c := coder{buf: buf}
	f.code(&c, &v)
	return c.buf, c.err
}

func (f family[V]) decode(buf []byte) (none V, _ error) {
	var v V
	c := coder{buf: buf, decoding: true}
	f.code(&c, &v)
	if c.require(len(c.buf) == 0, "trailing bytes"); c.err != nil {
		return none, c.err
	}
	return v, nil
}
