package pack

import "errors"

const (
	maxDepth = 256
	nilCode  = 0xc0
	timeType = 0xff
)

var (
	errCutOff    = errors.New("it is cut off")
	errTrailing  = errors.New("it has trailing bytes")
	errDeep      = errors.New("it is nested more than 256 deep")
	errExtension = errors.New("it has a MessagePack extension other than a time")
)

// scan checks that b is exactly one well-formed value, with no recursion and no
// allocation to speak of. go-msgpack needs that: a run of empty extensions
// overflows its stack, which no recover can catch, and it believes lengths and
// ignores trailing bytes.
func scan(b []byte) error {
	open := append(make([]uint64, 0, 16), 1) // how many values each open container still has
	for len(open) > 0 {
		top := len(open) - 1
		if open[top] == 0 {
			open = open[:top]
			continue
		}
		open[top]--
		size, values, err := measure(b)
		switch {
		case err != nil:
			return err
		case size+values > uint64(len(b)):
			return errCutOff
		case values > 0 && len(open) > maxDepth:
			return errDeep
		case values > 0:
			open = append(open, values)
		}
		b = b[size:]
	}
	if len(b) > 0 {
		return errTrailing
	}
	return nil
}

// measure returns the size of the value at the start of b, not counting the
// values that it contains, and how many those are.
func measure(b []byte) (size, values uint64, err error) {
	if len(b) == 0 {
		return 0, 0, errCutOff
	}
	// length reads the n bytes after the code. If b is shorter, so is it than size.
	length := func(n uint64) (x uint64) {
		for _, digit := range b[1:min(1+int(n), len(b))] {
			x = x<<8 | uint64(digit)
		}
		return x
	}
	switch code := uint64(b[0]); {
	case code <= 0x7f, code >= 0xe0, code == nilCode, code == 0xc2, code == 0xc3: // small integer, nil, bool
		return 1, 0, nil
	case code <= 0x8f: // small map
		return 1, 2 * (code & 0x0f), nil
	case code <= 0x9f: // small array
		return 1, code & 0x0f, nil
	case code <= 0xbf: // small string
		return 1 + code&0x1f, 0, nil
	case code >= 0xc4 && code <= 0xc6: // bytes
		n := uint64(1) << (code - 0xc4)
		return 1 + n + length(n), 0, nil
	case code >= 0xd9 && code <= 0xdb: // string
		n := uint64(1) << (code - 0xd9)
		return 1 + n + length(n), 0, nil
	case code >= 0xca && code <= 0xd3: // float, integer
		return 1 + uint64(1)<<(code&3), 0, nil
	case code >= 0xdc: // array, map
		n := uint64(2) << (code & 1)
		return 1 + n, length(n) << (code >> 1 & 1), nil
	case (code == 0xd6 || code == 0xd7) && length(1) == timeType:
		return 2 + uint64(4)<<(code&1), 0, nil
	case code == 0xc7 && length(2) == 12<<8|timeType:
		return 3 + 12, 0, nil
	}
	return 0, 0, errExtension
}
