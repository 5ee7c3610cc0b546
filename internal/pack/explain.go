package pack

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
)

// This file tells the test kit how two releases encode a value differently.

// Change is what has become of a field.
type Change int

// The changes.
const (
	Altered   Change = iota // or anything that cannot be told
	AddedZero               // the later encoding has it, as zero
	AddedSet                // and not as zero
	Removed
)

// Difference is the first between two encodings.
type Difference struct {
	Change Change
	Field  string // as in "Receipt.Fee", or the type's name
}

// Recode returns what a program with the type t would send, if it had read b.
func Recode(t reflect.Type, b []byte) ([]byte, error) {
	v, d, e := reflect.New(t).Elem(), decoder{source: source{rest: b}}, encoder{}
	err := scan(b)
	if err == nil {
		err = d.whole(v, false)
	}
	if err == nil {
		err = e.whole(v)
	}
	return e.buf, err
}

// Explain compares two encodings that differ, of which the later is that of a t.
func Explain(t reflect.Type, earlier, later []byte) Difference {
	s, err := shapeOf(t)
	if err != nil || scan(earlier) != nil || scan(later) != nil {
		return Difference{Field: t.String()}
	}
	return s.explain(t.String(), earlier, later)
}

func (s *shape) explain(name string, earlier, later []byte) Difference {
	if s.form == asPointer {
		s = s.elem
	}
	before, after := parts(earlier), parts(later)
	if s.form == asStruct && token(earlier).isCounted(smallMapCode, map16Code) && token(later).isCounted(smallMapCode, map16Code) {
		return s.explainFields(name, before, after)
	}
	if (s.form != asList && s.form != asMap) || len(before) != len(after) {
		return Difference{Field: name}
	}
	for i := range after {
		switch {
		case bytes.Equal(before[i], after[i]):
		case s.form == asMap && i%2 == 0:
			return s.key.explain(name, before[i], after[i])
		default:
			return s.elem.explain(name, before[i], after[i])
		}
	}
	return Difference{Field: name}
}

// explainFields takes names and values in turn.
func (s *shape) explainFields(name string, before, after [][]byte) Difference {
	had, has := byName(before), byName(after)
	for _, stored := range slices.Sorted(maps.Keys(had)) { // first, since one that is renamed looks added too
		if has[stored] == nil {
			return Difference{Removed, s.Name() + "." + stored}
		}
	}
	for _, f := range s.fields {
		switch old, now := had[f.name], has[f.name]; {
		case bytes.Equal(old, now):
		case old != nil:
			return f.shape.explain(f.declared, old, now)
		case f.shape.encodesZero(now):
			return Difference{AddedZero, f.declared}
		default:
			return Difference{AddedSet, f.declared}
		}
	}
	return Difference{Field: name}
}

func byName(fields [][]byte) map[string][]byte {
	values := map[string][]byte{}
	for pair := range slices.Chunk(fields, 2) {
		name, _ := token(pair[0]).content()
		values[string(name)] = pair[1]
	}
	return values
}

func (s *shape) encodesZero(b []byte) bool {
	v, d := reflect.New(s.Type).Elem(), decoder{source: source{rest: b}}
	return d.decode(s, v, false, 0) && s.isZero(v)
}

// parts returns the values that a value contains.
func parts(value []byte) (all [][]byte) {
	d := decoder{source: source{rest: value}}
	for _, n := d.next(); n > 0; n-- {
		start := d.rest
		d.skip()
		all = append(all, start[:len(start)-len(d.rest)])
	}
	return all
}
