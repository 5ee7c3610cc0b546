// Package unlike finds where two values differ, for the sake of a message.
package unlike

import (
	"reflect"
	"time"
)

// Field names the innermost field in which two values differ, as in "Account.Holds", or returns "".
// It passes over functions and channels. Nobody may be changing the values.
func Field(a, b reflect.Value) string {
	field, _ := walk{seen: map[visit]bool{}, storedOnly: true}.compare(a, b)
	if field == "" {
		field, _ = walk{seen: map[visit]bool{}}.compare(a, b)
	}
	return field
}

type walk struct {
	seen       map[visit]bool // the pairs of pointers and maps that it has followed, which may form a ring
	storedOnly bool           // it passes over fields that are tagged to be left out of snapshots
}

type visit struct {
	a, b uintptr
	of   reflect.Type
}

func (w walk) compare(a, b reflect.Value) (field string, differ bool) {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return "", a.IsValid() || b.IsValid()
	}
	switch kind := a.Kind(); kind {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return "", false
	case reflect.Interface:
		return w.compare(a.Elem(), b.Elem())
	case reflect.Struct:
		return w.fields(a, b)
	case reflect.Array:
		return w.elements(a, b)
	case reflect.Pointer, reflect.Map, reflect.Slice:
		at := visit{a.Pointer(), b.Pointer(), a.Type()}
		switch {
		case a.IsNil() != b.IsNil() || (kind != reflect.Pointer && a.Len() != b.Len()):
			return "", true
		case w.seen[at]:
			return "", false
		case kind == reflect.Pointer:
			w.seen[at] = true
			return w.compare(a.Elem(), b.Elem())
		}
		w.seen[at] = true
		return w.elements(a, b)
	default:
		return "", !a.Equal(b)
	}
}

func (w walk) fields(a, b reflect.Value) (field string, differ bool) {
	for i := range a.NumField() {
		if tag := a.Type().Field(i).Tag; w.storedOnly && (tag.Get("codec") == "-" || tag.Get("json") == "-") {
			continue
		}
		if field, differ = w.compare(a.Field(i), b.Field(i)); !differ {
			continue
		}
		if t := a.Type(); field == "" && t.Name() != "" && t != reflect.TypeFor[time.Time]() {
			field = t.Name() + "." + t.Field(i).Name
		}
		break
	}
	return field, differ
}

func (w walk) elements(a, b reflect.Value) (field string, differ bool) {
	for key, value := range a.Seq2() {
		if a.Kind() == reflect.Map {
			field, differ = w.compare(value, b.MapIndex(key))
		} else {
			field, differ = w.compare(value, b.Index(int(key.Int())))
		}
		if differ {
			break
		}
	}
	return field, differ
}
