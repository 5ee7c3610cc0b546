package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"
)

var (
	errSameKeys = errors.New("has two keys that would come back as one, such as one time in two zones")
	errOneWay   = errors.New("has a value that its own UnmarshalBinary would refuse")
)

// append appends v, which is addressable and lies within depth containers.
func (s *shape) append(buf []byte, v reflect.Value, depth int) (_ []byte, err error) {
	if s.nillable() && v.IsNil() {
		return append(buf, nilCode), nil
	}
	switch s.form {
	case asBool:
		if v.Bool() {
			return append(buf, trueCode), nil
		}
		return append(buf, falseCode), nil
	case asInt:
		return appendInt(buf, v.Int()), nil
	case asUint:
		return appendUint(buf, v.Uint()), nil
	case asFloat:
		if s.Kind() == reflect.Float32 {
			return appendNumber(buf, float32Code, 4, uint64(math.Float32bits(float32(v.Float())))), nil
		}
		return appendNumber(buf, float64Code, 8, math.Float64bits(v.Float())), nil
	case asString:
		return appendString(buf, v.String()), nil
	case asBytes:
		return appendBytes(buf, v.Bytes()), nil
	case asTime:
		return appendTime(buf, *timeIn(v)), nil
	case asBinary:
		own, err := marshal(v)
		if err == nil && unmarshal(reflect.New(s.Type).Elem(), own) != nil {
			err = fmt.Errorf("a %s %w", s.Type, errOneWay)
		}
		return appendBytes(buf, own), err
	case asPointer:
		return s.elem.append(buf, v.Elem(), depth)
	default:
		return s.appendContainer(buf, v, depth+1)
	}
}

func (s *shape) appendContainer(buf []byte, v reflect.Value, depth int) (_ []byte, err error) {
	switch {
	case depth > maxDepth:
		return nil, errDeep // as is any ring
	case s.form == asMap:
		return s.appendMap(buf, v, depth)
	case s.form == asList:
		buf = appendCount(buf, smallArrayCode, array16Code, v.Len())
		for i := 0; i < v.Len() && err == nil; i++ {
			buf, err = s.elem.append(buf, v.Index(i), depth)
		}
		return buf, err
	}
	buf = appendCount(buf, smallMapCode, map16Code, len(s.fields))
	for _, f := range s.fields {
		if buf, err = f.shape.append(appendString(buf, f.name), v.FieldByIndex(f.index), depth); err != nil {
			break
		}
	}
	return buf, err
}

// appendMap goes by the bytes of the keys. An error may be stored as a reply, so
// not even that may show the map's own order.
func (s *shape) appendMap(buf []byte, v reflect.Value, depth int) (_ []byte, err error) {
	type pair struct {
		key   []byte
		value int
	}
	var (
		keys   []byte
		key    = reflect.New(s.key.Type).Elem()
		pairs  = make([]pair, 0, v.Len())
		values = reflect.MakeSlice(reflect.SliceOf(s.elem.Type), v.Len(), v.Len())
	)
	for next := v.MapRange(); next.Next(); {
		key.SetIterKey(next)
		start := len(keys)
		if keys, err = s.key.append(keys, key, depth); err != nil || hasNaN(key) {
			return nil, fmt.Errorf("a key of a %s does not encode, or is NaN", s.Type)
		}
		values.Index(len(pairs)).SetIterValue(next)
		pairs = append(pairs, pair{keys[start:], len(pairs)})
	}
	slices.SortFunc(pairs, func(a, b pair) int { return bytes.Compare(a.key, b.key) })
	if len(slices.CompactFunc(pairs, func(a, b pair) bool { return bytes.Equal(a.key, b.key) })) < v.Len() || s.key.merges(keys, v.Len()) {
		return nil, fmt.Errorf("a %s %w", s.Type, errSameKeys)
	}
	buf = appendCount(buf, smallMapCode, map16Code, len(pairs))
	for _, p := range pairs {
		if buf, err = s.elem.append(append(buf, p.key...), values.Index(p.value), depth); err != nil {
			break
		}
	}
	return buf, err
}

func hasNaN(key reflect.Value) bool { return !key.Equal(key) } //nolint:gocritic // Only a NaN differs from itself.

// appendNumber appends a code, and the low bytes of x.
func appendNumber(buf []byte, code byte, size int, x uint64) []byte {
	return binary.BigEndian.AppendUint64(append(buf, code), x<<(64-8*size))[:len(buf)+1+size]
}

// appendShortest picks among the codes from first, which are for 1, 2, 4 and 8
// bytes. magnitude must fit in that many.
func appendShortest(buf []byte, first byte, magnitude, x uint64) []byte {
	size := 1
	for ; size < 8 && magnitude>>(8*size) != 0; size *= 2 {
		first++
	}
	return appendNumber(buf, first, size, x)
}

func appendInt(buf []byte, x int64) []byte {
	if x >= -32 && x <= math.MaxInt8 {
		return append(buf, byte(x))
	}
	return appendShortest(buf, int8Code, uint64(max(x, ^x))<<1, uint64(x))
}

func appendUint(buf []byte, x uint64) []byte {
	if x <= math.MaxInt8 {
		return append(buf, byte(x))
	}
	return appendShortest(buf, uint8Code, x, x)
}

func appendString(buf []byte, s string) []byte {
	if len(s) < 32 {
		return append(append(buf, smallStringCode|byte(len(s))), s...)
	}
	return append(appendShortest(buf, string8Code, uint64(len(s)), uint64(len(s))), s...)
}

func appendBytes(buf, b []byte) []byte {
	return append(appendShortest(buf, bytes8Code, uint64(len(b)), uint64(len(b))), b...)
}

func appendCount(buf []byte, small, code16 byte, n int) []byte {
	switch {
	case n < 16:
		return append(buf, small|byte(n))
	case n <= math.MaxUint16:
		return appendNumber(buf, code16, 2, uint64(n))
	}
	return appendNumber(buf, code16+1, 4, uint64(n))
}

// appendTime writes the shortest of MessagePack's three timestamps.
func appendTime(buf []byte, t time.Time) []byte {
	seconds, nanos := uint64(t.Unix()), uint64(t.Nanosecond())
	switch {
	case seconds>>32 == 0 && nanos == 0:
		return appendNumber(append(buf, time32Code), timeType, 4, seconds)
	case seconds>>34 == 0:
		return appendNumber(append(buf, time64Code), timeType, 8, nanos<<34|seconds)
	}
	return binary.BigEndian.AppendUint64(appendNumber(append(buf, time96Code, 12), timeType, 4, nanos), seconds)
}
