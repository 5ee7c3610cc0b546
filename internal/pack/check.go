package pack

import (
	"encoding"
	"fmt"
	"reflect"
)

// Check returns an error if a T would not come back whole from its encoding.
func Check[T any]() error {
	t := reflect.TypeFor[T]()
	return check(t, t.String(), map[reflect.Type]bool{})
}

func check(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if seen[t] || codesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%s is of kind %s, which cannot be stored; use a concrete type", path, t.Kind())
	case reflect.Map:
		if t.Key().Kind() == reflect.Pointer {
			return fmt.Errorf("%s has pointers as keys, which mean nothing on another node", path)
		}
		if err := check(t.Key(), path+"[key]", seen); err != nil {
			return err
		}
		return check(t.Elem(), path+"[]", seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return check(t.Elem(), path, seen)
	case reflect.Struct:
		return checkFields(t, path, seen)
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
		if embedded := field.Anonymous && field.Type.Kind() == reflect.Struct; !field.IsExported() && !embedded {
			return fmt.Errorf("%s.%s is unexported, so it would be lost; export it, or tag it `codec:\"-\"`", path, field.Name)
		}
		if err := check(field.Type, path+"."+field.Name, seen); err != nil {
			return err
		}
	}
	return nil
}

// codesItself is true of time.Time, among others.
func codesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}]())
}
