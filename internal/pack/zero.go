package pack

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// isLeftOut takes the struct that has the field.
func (f *field) isLeftOut(in reflect.Value) bool {
	return f.omitZero && f.shape.isZero(in.FieldByIndex(f.index))
}

// isZero reports whether v would come back as the zero value. Go's own test would not do: a replica
// that has v from a snapshot must leave out just what the others do.
func (s *shape) isZero(v reflect.Value) bool {
	switch {
	case s.form == asPointer && !v.IsNil():
		return s.elem.nillable() && v.Elem().IsNil()
	case s.nillable():
		return v.IsNil()
	case s.form == asFloat:
		return math.Float64bits(v.Float()) == 0
	case s.form == asTime:
		return timeIn(v).IsZero()
	case s.form == asBinary:
		if v.IsZero() {
			return true
		}
		own, err := marshal(v)
		back := reflect.New(s.Type).Elem()
		return err == nil && unmarshal(back, own) == nil && back.IsZero()
	case s.form == asStruct:
		return !slices.ContainsFunc(s.fields, func(f field) bool { return !f.shape.isZero(v.FieldByIndex(f.index)) })
	case s.form == asList:
		for i := range v.Len() {
			if !s.elem.isZero(v.Index(i)) {
				return false
			}
		}
		return true
	}
	return v.IsZero()
}

// keepsStart reports whether Read leaves those parts of a value as they are that it does not come upon.
func (s *shape) keepsStart() bool {
	return s.form == asStruct || (s.form == asList && s.Kind() == reflect.Array)
}

// checkStart returns an error if Read would give a field that was left out anything but zero, when it reads over v.
func (s *shape) checkStart(v reflect.Value) error {
	if s.form == asPointer && !v.IsNil() {
		return s.elem.checkStart(v.Elem())
	}
	for i := 0; s.form == asList && s.keepsStart() && i < v.Len(); i++ {
		if err := s.elem.checkStart(v.Index(i)); err != nil {
			return err
		}
	}
	for _, f := range s.fields {
		own := v.FieldByIndex(f.index)
		if f.omitZero && !f.shape.isZero(own) {
			return fmt.Errorf("%s is tagged omitzero and does not start as zero, so a zero would come back from a snapshot as "+
				"its initial value; take the tag off, since a state's fields need none", f.declared)
		}
		if err := f.shape.checkStart(own); err != nil {
			return err
		}
	}
	return nil
}

// isZero reports whether a token is nil, false, 0, empty, the zero time or all zero bytes, or else a container.
func (t token) isZero() bool {
	if x, ok := t.float(); ok {
		return x == 0
	}
	if at, ok := t.time(); ok {
		return at.IsZero()
	}
	content, _ := t.content()
	return t[0] != trueCode && len(bytes.Trim(content, "\x00")) == 0
}
