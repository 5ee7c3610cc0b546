// Package pack encodes users' values as canonical MessagePack, and decodes them
// safely from bytes that anyone may have sent.
//
// It does not use go-msgpack, whose v2.1.5 decodes all values of a map into one
// struct: they come back sharing their slices and maps, with no error.
package pack

import (
	"errors"
	"fmt"
	"io"
	"reflect"
)

var errMismatch = errors.New("its values do not fit the type")

// ErrUnknownField is matched by the error of [DecodeStrictly] for one.
var ErrUnknownField = errors.New("it has an unknown field")

// Check returns an error if a T would not come back whole from its encoding.
func Check[T any]() error {
	_, err := shapeOf(reflect.TypeFor[T]())
	return err
}

// Append appends the encoding of *v to buf. It fails rather than write what
// Decode would refuse.
func Append[T any](buf []byte, v *T) ([]byte, error) {
	e := encoder{buf: buf}
	if err := e.whole(reflect.ValueOf(v).Elem()); err != nil {
		return nil, err
	}
	return e.buf, nil
}

// Write writes what Append would, and holds little of that in memory.
func Write[T any](w io.Writer, v *T) (written int64, _ error) {
	e := encoder{w: w, sorters: map[*shape][]*sorter{}}
	err := e.whole(reflect.ValueOf(v).Elem())
	if err == nil {
		err = e.flush()
	}
	return e.written, err
}

func (e *encoder) whole(v reflect.Value) (err error) {
	s, err := shapeOf(v.Type())
	if err != nil {
		return err
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a MarshalBinary or UnmarshalBinary panicked: %q", fmt.Sprint(p))
		}
	}()
	return e.value(s, v, 0)
}

// Decode returns the T that b encodes, all of it. It shares no memory with b.
func Decode[T any](b []byte) (T, error) { return decode[T](b, false) }

// DecodeStrictly is Decode, but refuses a field that T lacks, unless that is nil, false, 0 or empty.
func DecodeStrictly[T any](b []byte) (T, error) { return decode[T](b, true) }

func decode[T any](b []byte, strict bool) (none T, _ error) {
	if err := scan(b); err != nil {
		return none, err
	}
	var v T
	d := decoder{source: source{rest: b}, strict: strict}
	if err := d.whole(reflect.ValueOf(&v).Elem(), false); err != nil {
		return none, err
	}
	return v, nil
}

// Read decodes all of r over *v, and holds little of that in memory. A field that r lacks keeps its value, if only structs,
// arrays and pointers lead to it. After an error, *v is of no use.
func Read[T any](r io.Reader, v *T) error {
	d := decoder{source: source{r: r, buf: make([]byte, readBytes)}}
	if err := d.whole(reflect.ValueOf(v).Elem(), true); err != nil {
		return err
	}
	if d.fill(1); len(d.rest) > 0 {
		return errTrailing
	}
	return d.err
}

// CheckStart returns an error unless every field that Write may leave out is zero in *v, wherever Read would
// keep it. *v must encode.
func CheckStart[T any](v *T) error {
	s, err := shapeOf(reflect.TypeFor[T]())
	if err != nil {
		return err
	}
	return s.checkStart(reflect.ValueOf(v).Elem())
}

func (d *decoder) whole(v reflect.Value, over bool) (err error) {
	s, err := shapeOf(v.Type())
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil { // in an UnmarshalBinary; a client's bytes must stop no replica
			err = errMismatch
		}
	}()
	d.fill(1)
	isNil := len(d.rest) > 0 && d.rest[0] == nilCode
	switch {
	case (!isNil || s.nillable()) && d.decode(s, v, over, 0):
		return nil
	case d.err != nil:
		return d.err
	case d.unknown:
		return fmt.Errorf("%w, %q", ErrUnknownField, d.misfit[1:])
	case d.misfit != "":
		return fmt.Errorf("%w, at %s", errMismatch, d.misfit[1:])
	}
	return errMismatch
}
