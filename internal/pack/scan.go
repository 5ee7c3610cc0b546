package pack

import "errors"

const maxDepth = 256

// MessagePack's codes. Those for larger sizes follow the one that is named.
const (
	smallMapCode    = 0x80
	smallArrayCode  = 0x90
	smallStringCode = 0xa0
	nilCode         = 0xc0
	falseCode       = 0xc2
	trueCode        = 0xc3
	bytes8Code      = 0xc4
	time96Code      = 0xc7
	float32Code     = 0xca
	float64Code     = 0xcb
	uint8Code       = 0xcc
	int8Code        = 0xd0
	time32Code      = 0xd6
	time64Code      = 0xd7
	string8Code     = 0xd9
	array16Code     = 0xdc
	map16Code       = 0xde

	timeType = 0xff // among extensions
)

var (
	errCutOff    = errors.New("it is cut off")
	errTrailing  = errors.New("it has trailing bytes")
	errDeep      = errors.New("it is nested more than 256 deep, or has a ring")
	errExtension = errors.New("it has a MessagePack extension other than a time")
)

// scan checks that b is exactly one well-formed value, with no recursion and no
// allocation to speak of. So a false length or deep nesting costs nothing.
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
		case len(open) > maxDepth && (token(b).isCounted(smallMapCode, map16Code) || token(b).isCounted(smallArrayCode, array16Code)):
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
	length := func(n uint64) uint64 { return bigEndian(b[1:min(1+int(n), len(b))]) }
	switch code := uint64(b[0]); {
	case int8(code) >= -32, code == nilCode, code == falseCode, code == trueCode:
		return 1, 0, nil
	case code < smallArrayCode:
		return 1, 2 * (code - smallMapCode), nil
	case code < smallStringCode:
		return 1, code - smallArrayCode, nil
	case code < nilCode:
		return 1 + code - smallStringCode, 0, nil
	case code >= bytes8Code && code <= bytes8Code+2:
		n := uint64(1) << (code - bytes8Code)
		return 1 + n + length(n), 0, nil
	case code >= string8Code && code <= string8Code+2:
		n := uint64(1) << (code - string8Code)
		return 1 + n + length(n), 0, nil
	case code >= float32Code && code <= int8Code+3:
		return 1 + uint64(1)<<(code&3), 0, nil
	case code >= array16Code: // or a map, which has twice the values
		n := uint64(2) << (code & 1)
		return 1 + n, length(n) << (code >> 1 & 1), nil
	case (code == time32Code || code == time64Code) && length(1) == timeType:
		return 2 + uint64(4)<<(code&1), 0, nil
	case code == time96Code && length(2) == 12<<8|timeType:
		return 3 + 12, 0, nil
	}
	return 0, 0, errExtension
}

func bigEndian(b []byte) (x uint64) {
	for _, digit := range b {
		x = x<<8 | uint64(digit)
	}
	return x
}
