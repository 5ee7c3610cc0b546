package pack

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// This file is about types that have an encoding of their own.

type selfCoder interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func codesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[selfCoder]())
}

// checkPromotion refuses a struct that has its MarshalBinary from one field of several.
func checkPromotion(t reflect.Type, path string) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Anonymous && (codesItself(f.Type) || f.Type.Implements(reflect.TypeFor[selfCoder]())) {
			if t.NumField() == 1 && codesItself(f.Type) {
				return checkPromotion(f.Type, path+"."+f.Name)
			}
			return fmt.Errorf("%s.%s is embedded, so its MarshalBinary would stand for the whole struct; give the field a name", path, f.Name)
		}
	}
	return nil
}

func marshal(v reflect.Value) ([]byte, error) {
	return v.Addr().Interface().(selfCoder).MarshalBinary()
}

// unmarshal takes the encoding of the zero value even from a type that does not,
// such as uuid.NullUUID.
func unmarshal(v reflect.Value, b []byte) error {
	err := v.Addr().Interface().(selfCoder).UnmarshalBinary(bytes.Clone(b))
	if err != nil {
		v.SetZero()
		if zero, zeroErr := marshal(v); zeroErr == nil && bytes.Equal(zero, b) {
			return nil
		}
	}
	return err
}

// merges reports whether n keys, one after the other, would be read as fewer. An
// UnmarshalBinary may take different bytes for the same value.
func (s *shape) merges(keys []byte, n int) bool {
	if !s.hasBinary() {
		return false
	}
	d, key := decoder{source: source{rest: keys}}, reflect.New(s.Type).Elem()
	distinct := reflect.MakeMap(reflect.MapOf(s.Type, reflect.TypeFor[bool]()))
	for i := 0; i < n && d.decode(s, key, false, 0); i++ {
		distinct.SetMapIndex(key, reflect.ValueOf(true))
	}
	return distinct.Len() < n
}

// hasBinary is for the shape of a key, which cannot contain itself.
func (s *shape) hasBinary() bool {
	return s.form == asBinary || (s.elem != nil && s.elem.hasBinary()) ||
		slices.ContainsFunc(s.fields, func(f field) bool { return f.shape.hasBinary() })
}

// isTime is also true of a struct that only embeds one. The MarshalBinary that it
// inherits would come back in the zone of whichever node reads it.
func isTime(t reflect.Type) bool {
	return t == reflect.TypeFor[time.Time]() || (t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Anonymous && isTime(t.Field(0).Type))
}

func timeIn(v reflect.Value) *time.Time {
	for v.Type() != reflect.TypeFor[time.Time]() {
		v = v.Field(0)
	}
	return v.Addr().Interface().(*time.Time)
}
