package pack

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// form is how a type is stored.
type form uint8

const (
	asBool form = iota
	asInt
	asUint
	asFloat
	asString
	asBytes // a slice or an array of them
	asTime
	asBinary // by its own MarshalBinary
	asPointer
	asList // a slice or an array
	asMap
	asStruct
)

// shape is all that encoding and decoding need to know of a type.
type shape struct {
	reflect.Type
	form      form
	key, elem *shape
	fields    []field // by name
}

type field struct {
	name     string
	index    []int
	shape    *shape
	omitZero bool
	declared string // as in "Receipt.Fee"
}

var shapes sync.Map // of *shape, by reflect.Type

// shapeOf fails for a type that would lose something.
func shapeOf(t reflect.Type) (*shape, error) {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape), nil
	}
	s, err := survey{}.describe(t, t.String())
	if err == nil {
		shapes.Store(t, s)
	}
	return s, err
}

func (s *shape) nillable() bool {
	kind := s.Kind()
	return s.form != asBinary && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map)
}

// field finds one by its stored name, or returns nil.
func (s *shape) field(name []byte) *field {
	i, known := slices.BinarySearchFunc(s.fields, string(name), func(f field, name string) int { return strings.Compare(f.name, name) })
	if !known {
		return nil
	}
	return &s.fields[i]
}

// survey has the shapes begun so far, so that a type may contain itself.
type survey map[reflect.Type]*shape

func (seen survey) describe(t reflect.Type, path string) (_ *shape, err error) {
	if s := seen[t]; s != nil {
		return s, nil
	}
	s := &shape{Type: t}
	seen[t] = s
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case isTime(t):
		s.form = asTime
	case codesItself(t):
		s.form, err = asBinary, checkPromotion(t, path)
	case kind == reflect.Bool:
		s.form = asBool
	case zero.CanInt():
		s.form = asInt
	case zero.CanUint():
		s.form = asUint
	case zero.CanFloat():
		s.form = asFloat
	case kind == reflect.String:
		s.form = asString
	case kind == reflect.Pointer && t.Elem().Kind() == reflect.Pointer:
		err = fmt.Errorf("%s is a pointer to a pointer, and only one nil can be stored; use a single one", path)
	case kind == reflect.Pointer:
		s.form = asPointer
		s.elem, err = seen.describe(t.Elem(), path)
	case kind == reflect.Slice, kind == reflect.Array:
		s.form = asList
		if s.elem, err = seen.describe(t.Elem(), path); t.Elem().Kind() == reflect.Uint8 && !codesItself(t.Elem()) {
			s.form = asBytes
		}
	case kind == reflect.Map && hasPointer(t.Key()):
		err = fmt.Errorf("%s has pointers in its keys, which mean nothing on another node", path)
	case kind == reflect.Map:
		s.form = asMap
		if s.key, err = seen.describe(t.Key(), path+"[key]"); err == nil {
			s.elem, err = seen.describe(t.Elem(), path+"[]")
		}
	case kind == reflect.Struct:
		s.form, err = asStruct, seen.addFields(s, t, nil, path)
		slices.SortFunc(s.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	default:
		err = fmt.Errorf("%s is of kind %s, which cannot be stored; use a concrete type", path, kind)
	}
	return s, err
}

// addFields gives s the fields of t, which is its type or is embedded in that at index.
func (seen survey) addFields(s *shape, t reflect.Type, index []int, path string) (err error) {
	for i := 0; i < t.NumField() && err == nil; i++ {
		f := t.Field(i)
		tag, options, _ := strings.Cut(f.Tag.Get("codec"), ",")
		own, path := field{name: cmp.Or(tag, f.Name), index: append(slices.Clone(index), i)}, path+"."+f.Name
		own.omitZero, own.declared = slices.Contains(strings.Split(options, ","), "omitzero"), cmp.Or(t.Name(), "struct")+"."+f.Name
		switch {
		case tag == "-":
		case f.Anonymous && tag == "" && own.omitZero && f.Type.Kind() == reflect.Struct && !codesItself(f.Type):
			err = fmt.Errorf("%s is embedded, so its fields are stored as the outer struct's; tag those omitzero", path)
		case f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct && !codesItself(f.Type):
			err = seen.addFields(s, f.Type, own.index, path)
		case !f.IsExported():
			err = fmt.Errorf("%s is unexported, so it would be lost; export it, or tag it `codec:\"-\"`", path)
		case slices.ContainsFunc(s.fields, func(other field) bool { return other.name == own.name }):
			err = fmt.Errorf("%s is stored as %q, as is another field; rename one, or give it a codec tag", path, own.name)
		default:
			own.shape, err = seen.describe(f.Type, path)
			s.fields = append(s.fields, own)
		}
	}
	return err
}

// hasPointer reports whether keys of type t are compared by an address.
func hasPointer(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case codesItself(t):
		return false
	case kind == reflect.Array:
		return hasPointer(t.Elem())
	case kind == reflect.Struct:
		for i := range t.NumField() {
			if hasPointer(t.Field(i).Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Pointer
}
