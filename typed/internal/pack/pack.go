// Package pack encodes users' values as canonical MessagePack, and decodes them
// safely from bytes that anyone may have sent.
//
// It does not use go-msgpack, whose v2.1.5 decodes all values of a map into one
// struct: they come back sharing their slices and maps, with no error.
package pack

import (
	"errors"
	"fmt"
	"reflect"
)

var errMismatch = errors.New("its values do not fit the type")

// Check returns an error if a T would not come back whole from its encoding.
func Check[T any]() error {
	_, err := shapeOf(reflect.TypeFor[T]())
	return err
}

// Append appends the encoding of *v to buf. It fails rather than write what
// Decode would refuse.
func Append[T any](buf []byte, v *T) (_ []byte, err error) {
	s, err := shapeOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a MarshalBinary or UnmarshalBinary panicked: %q", fmt.Sprint(p))
		}
	}()
	return s.append(buf, reflect.ValueOf(v).Elem(), 0)
}

// Decode returns the T that b encodes, all of it. It shares no memory with b.
func Decode[T any](b []byte) (none T, err error) {
	s, err := shapeOf(reflect.TypeFor[T]())
	if err == nil {
		err = scan(b)
	}
	if err != nil {
		return none, err
	}
	defer func() {
		if recover() != nil { // in an UnmarshalBinary; a client's bytes must stop no replica
			err = errMismatch
		}
	}()
	var v T
	d := decoder{rest: b}
	switch {
	case (b[0] != nilCode || s.nillable()) && d.decode(s, reflect.ValueOf(&v).Elem()):
		return v, nil
	case d.misfit != "":
		return none, fmt.Errorf("%w, at %s", errMismatch, d.misfit[1:])
	}
	return none, errMismatch
}
