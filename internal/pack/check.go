package pack

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Check returns an error if a T would not come back whole from its encoding.
func Check[T any]() error {
	t := reflect.TypeFor[T]()
	return check(t, t.String(), map[reflect.Type]bool{})
}

func check(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if err := checkPromotion(t, path); err != nil || seen[t] || codesItself(t) {
		return err
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%s is of kind %s, which cannot be stored; use a concrete type", path, t.Kind())
	case reflect.Map:
		if hasPointer(t.Key()) {
			return fmt.Errorf("%s has pointers in its keys, which mean nothing on another node", path)
		}
		// The encoder sorts and writes such a key by its kind, and the decoder calls its method.
		if kind := t.Key().Kind(); codesItself(t.Key()) && kind != reflect.Struct && kind != reflect.Array {
			return fmt.Errorf("%s has keys of kind %s with a MarshalBinary method, which cannot be read back; use a plain type", path, kind)
		}
		if err := check(t.Key(), path+"[key]", seen); err != nil {
			return err
		}
		return check(t.Elem(), path+"[]", seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return check(t.Elem(), path, seen)
	case reflect.Struct:
		return cmp.Or(checkFields(t, path, seen), checkNames(t, path, map[string]bool{}))
	default:
		return nil
	}
}

func checkFields(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	for i := range t.NumField() {
		field := t.Field(i)
		if field.Tag.Get("codec") == "-" {
			continue
		}
		// With a name in its tag, an embedded struct is a field like any other.
		embedded := field.Anonymous && field.Type.Kind() == reflect.Struct && tagName(field) == ""
		if !field.IsExported() && !embedded {
			return fmt.Errorf("%s.%s is unexported, so it would be lost; export it, or tag it `codec:\"-\"`", path, field.Name)
		}
		if strings.Contains(field.Tag.Get("codec"), ",omitempty") {
			return fmt.Errorf("%s.%s is tagged omitempty, so an empty value could come back as nil; remove the tag", path, field.Name)
		}
		if err := check(field.Type, path+"."+field.Name, seen); err != nil {
			return err
		}
	}
	return nil
}

// checkNames refuses two fields that are stored under one name. Those of an
// embedded struct are stored as the outer one's own.
func checkNames(t reflect.Type, path string, taken map[string]bool) error {
	for i := range t.NumField() {
		field := t.Field(i)
		tag := tagName(field)
		if tag == "-" {
			continue
		}
		name, inner := cmp.Or(tag, field.Name), pointee(field.Type)
		flattened := field.Anonymous && tag == "" && inner.Kind() == reflect.Struct
		if flattened {
			name = inner.String() // a struct may embed a pointer to itself
		}
		if taken[name] {
			return fmt.Errorf("%s.%s is stored as %q, as is another field; rename one, or give it a codec tag", path, field.Name, name)
		}
		taken[name] = true
		if flattened {
			if err := checkNames(inner, path+"."+field.Name, taken); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPromotion refuses a struct that has its MarshalBinary from one field of several.
func checkPromotion(t reflect.Type, path string) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if inner := pointee(field.Type); field.Anonymous && codesItself(inner) {
			if t.NumField() == 1 && inner == field.Type {
				return checkPromotion(inner, path+"."+field.Name)
			}
			return fmt.Errorf("%s.%s is embedded, so its MarshalBinary would stand for the whole struct; give the field a name", path, field.Name)
		}
	}
	return nil
}

func tagName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("codec"), ",")
	return name
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// hasPointer reports whether keys of type t are compared by an address.
func hasPointer(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case codesItself(t):
		return false
	case kind == reflect.Array:
		return hasPointer(t.Elem())
	case kind == reflect.Struct:
		return slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return hasPointer(f.Type) })
	default:
		return kind == reflect.Pointer
	}
}

// codesItself is true of time.Time, among others.
func codesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}]())
}
