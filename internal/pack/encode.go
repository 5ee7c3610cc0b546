package pack

import (
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
)

// spillBytes is how much an encoder gathers for one write.
const spillBytes = 64 << 10

var errOneWay = errors.New("has a value that its own UnmarshalBinary would refuse")

// encoder appends values to buf. If it has a writer, it empties buf into that as it goes.
type encoder struct {
	buf     []byte
	w       io.Writer
	written int64
	sorters map[*shape][]*sorter // that are free to be used again; nil without a writer
}

// value encodes v, which is addressable and lies within depth containers.
func (e *encoder) value(s *shape, v reflect.Value, depth int) error {
	if s.nillable() && v.IsNil() {
		e.buf = append(e.buf, nilCode)
		return nil
	}
	switch s.form {
	case asBool:
		if e.buf = append(e.buf, falseCode); v.Bool() {
			e.buf[len(e.buf)-1] = trueCode
		}
	case asInt:
		e.buf = appendInt(e.buf, v.Int())
	case asUint:
		e.buf = appendUint(e.buf, v.Uint())
	case asFloat:
		if s.Kind() == reflect.Float32 {
			e.buf = appendNumber(e.buf, float32Code, 4, uint64(math.Float32bits(float32(v.Float()))))
		} else {
			e.buf = appendNumber(e.buf, float64Code, 8, math.Float64bits(v.Float()))
		}
	case asString:
		e.buf = appendStringHead(e.buf, v.Len())
		return content(e, v.String())
	case asBytes:
		e.buf = appendBytesHead(e.buf, v.Len())
		return content(e, v.Bytes())
	case asTime:
		e.buf = appendTime(e.buf, *timeIn(v))
	case asBinary:
		return e.binary(s, v)
	case asPointer:
		return e.value(s.elem, v.Elem(), depth)
	default:
		return e.container(s, v, depth+1)
	}
	return nil
}

// content appends that of a string or of bytes, of which no writer needs a whole copy.
func content[T string | []byte](e *encoder, rest T) error {
	for e.w != nil && len(rest) > spillBytes {
		e.buf, rest = append(e.buf, rest[:spillBytes]...), rest[spillBytes:]
		if err := e.flush(); err != nil {
			return err
		}
	}
	e.buf = append(e.buf, rest...)
	return nil
}

func (e *encoder) binary(s *shape, v reflect.Value) error {
	own, err := marshal(v)
	if err != nil {
		return err
	}
	if unmarshal(reflect.New(s.Type).Elem(), own) != nil {
		return fmt.Errorf("a %s %w", s.Type, errOneWay)
	}
	e.buf = appendBytesHead(e.buf, len(own))
	return content(e, own)
}

func (e *encoder) container(s *shape, v reflect.Value, depth int) (err error) {
	switch {
	case depth > maxDepth:
		return errDeep // as is any ring
	case s.form == asMap:
		return e.pairs(s, v, depth)
	case s.form == asList:
		e.buf = appendCount(e.buf, smallArrayCode, array16Code, v.Len())
		for i := 0; i < v.Len() && err == nil; i++ {
			err = e.element(s.elem, v.Index(i), depth)
		}
		return err
	}
	count := len(s.fields)
	for i := range s.fields {
		if s.fields[i].isLeftOut(v) {
			count--
		}
	}
	e.buf = appendCount(e.buf, smallMapCode, map16Code, count)
	for i := 0; i < len(s.fields) && err == nil; i++ {
		if f := &s.fields[i]; !f.isLeftOut(v) {
			e.buf = append(appendStringHead(e.buf, len(f.name)), f.name...)
			err = e.element(f.shape, v.FieldByIndex(f.index), depth)
		}
	}
	return err
}

// element is value, for one of a container's.
func (e *encoder) element(s *shape, v reflect.Value, depth int) error {
	if err := e.value(s, v, depth); err != nil || e.w == nil || len(e.buf) < spillBytes {
		return err
	}
	return e.flush()
}

func (e *encoder) flush() error {
	n, err := e.w.Write(e.buf)
	e.buf, e.written = e.buf[:0], e.written+int64(n)
	return err
}
