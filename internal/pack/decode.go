package pack

import (
	"cmp"
	"reflect"
)

// decoder reads values into those of Go.
type decoder struct {
	source
	strict  bool
	misfit  string // the path of the field that did not fit
	unknown bool   // that is one which a strict decoder does not know
}

// skip passes over a value, and reports whether it is nil, false, 0 or empty.
func (d *decoder) skip() (zero bool) {
	t, left := d.next()
	for zero = left == 0 && t.isZero(); left > 0 && d.err == nil; left-- {
		_, values := d.next()
		left += values
	}
	return zero
}

// decode reads one value into v, which lies within depth containers, and reports whether it fits. Nil
// fits all types, as their zero value. With over, the fields of a struct that the value lacks stay as they are.
func (d *decoder) decode(s *shape, v reflect.Value, over bool, depth int) bool {
	t, values := d.next()
	if t[0] == nilCode {
		v.SetZero()
		return d.err == nil
	}
	if s.form == asPointer {
		if !over || v.IsNil() {
			v.Set(reflect.New(s.elem.Type))
		}
		s, v = s.elem, v.Elem()
	}
	if over = over && s.keepsStart(); !over {
		v.SetZero()
	}
	if values > 0 && depth >= maxDepth {
		d.err = cmp.Or(d.err, errDeep)
		return false
	}
	switch {
	case s.form == asList:
		return t.isCounted(smallArrayCode, array16Code) && d.list(s, v, values, over, depth+1)
	case s.form == asMap:
		return t.isCounted(smallMapCode, map16Code) && d.pairs(s, v, values/2, depth+1)
	case s.form == asStruct:
		return t.isCounted(smallMapCode, map16Code) && d.fields(s, v, values/2, over, depth+1)
	case s.form == asBytes && s.Kind() == reflect.Slice && d.r != nil && len(t) > readBytes:
		content, ok := t.content()
		v.SetBytes(content)
		return ok
	default:
		return t.decode(s, v)
	}
}

func (d *decoder) list(s *shape, v reflect.Value, n int, over bool, depth int) bool {
	if s.Kind() == reflect.Array && n > v.Len() {
		return false
	}
	for i := 0; ; i++ {
		if s.Kind() == reflect.Slice && (i == 0 || (i == v.Len() && i < n)) {
			room := d.room(i, n, s.elem.Size())
			grown := reflect.MakeSlice(s.Type, room, room)
			reflect.Copy(grown, v)
			v.Set(grown)
		}
		if i == n {
			return true
		}
		if !d.decode(s.elem, v.Index(i), over, depth) {
			return false
		}
	}
}

func (d *decoder) pairs(s *shape, v reflect.Value, n, depth int) bool {
	key, value := reflect.New(s.key.Type).Elem(), reflect.New(s.elem.Type).Elem()
	for i, room := 0, 0; ; i++ {
		if i == 0 || (i == room && i < n) {
			room = d.room(i, n, s.key.Size()+s.elem.Size()+1)
			grown := reflect.MakeMapWithSize(s.Type, room)
			for next := v.MapRange(); next.Next(); {
				key.SetIterKey(next)
				value.SetIterValue(next)
				grown.SetMapIndex(key, value)
			}
			v.Set(grown)
		}
		if i == n {
			return v.Len() == n
		}
		if !d.decode(s.key, key, false, depth) || hasNaN(key) || !d.decode(s.elem, value, false, depth) {
			return false
		}
		v.SetMapIndex(key, value)
	}
}

func (d *decoder) fields(s *shape, v reflect.Value, n int, over bool, depth int) bool {
	for range n {
		t, _ := d.next()
		name, ok := t.content()
		if !ok {
			return false
		}
		f := s.field(name)
		if f != nil && !d.decode(f.shape, v.FieldByIndex(f.index), over, depth) {
			d.misfit = "." + f.name + d.misfit
			return false
		}
		// It has been removed, or is of a later release. A zero says no more than its absence would.
		if f == nil && !d.skip() && d.strict {
			d.misfit, d.unknown = "."+string(name[:min(len(name), 64)]), true
			return false
		}
	}
	return d.err == nil
}
