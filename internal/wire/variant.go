package wire

import "math"

// A variant is a value that is coded behind a number for its type.
type variant interface {
	value
	kind() uint8
}

// A family is the variants that may stand in one place, by kind.
type family map[uint8]func() variant

func kinds(members ...func() variant) family {
	f := family{}
	for _, member := range members {
		f[member().kind()] = member
	}
	if len(f) != len(members) {
		panic("wire: two variants share a kind")
	}
	return f
}

func blank[T any, P interface {
	*T
	variant
}]() variant {
	return P(new(T))
}

func (f family) code(c *coder, v *variant) {
	var kind uint8
	if !c.decoding {
		kind = (*v).kind()
	}
	bounded(c, &kind, math.MaxUint8)
	if c.decoding {
		member := f[kind]
		if c.require(member != nil, "unknown kind"); c.err != nil {
			return
		}
		*v = member()
	}
	(*v).code(c)
}

func (f family) append(buf []byte, v variant) ([]byte, error) {
	c := coder{buf: buf}
	f.code(&c, &v)
	return c.buf, c.err
}

func (f family) decode(buf []byte) (variant, error) {
	var v variant
	c := coder{buf: buf, decoding: true}
	f.code(&c, &v)
	if c.require(len(c.buf) == 0, "trailing bytes"); c.err != nil {
		return nil, c.err
	}
	return v, nil
}
