package pack

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A map is written in the order of its keys' bytes. Reflection cannot look a value up without
// allocating, so the values are copied as the keys are sorted. A large map that goes to a writer is
// gone through several times, for one range of keys each, and only that range is ever in memory.
const (
	largeMap = 1 << 15
	ranges   = 4
	// sampled keys give the bounds of the ranges. Any bounds give the same bytes.
	sampled = 4096
)

var errSameKeys = errors.New("has two keys that would come back as one, such as one time in two zones")

// sorter holds the pairs of one range of a map.
type sorter struct {
	of     *shape
	key    reflect.Value
	keys   encoder       // has them one after the other
	values reflect.Value // a slice
	pairs  []pair
}

type pair struct{ from, to, value int }

func (s *sorter) keyOf(p pair) []byte { return s.keys.buf[p.from:p.to] }

func (e *encoder) takeSorter(of *shape) *sorter {
	if free := e.sorters[of]; len(free) > 0 {
		e.sorters[of] = free[:len(free)-1]
		return free[len(free)-1]
	}
	return &sorter{of: of, key: reflect.New(of.key.Type).Elem(), values: reflect.New(reflect.SliceOf(of.elem.Type)).Elem()}
}

// pairs encodes a map. An error may be stored as a reply, so not even that may show the map's own order.
func (e *encoder) pairs(of *shape, v reflect.Value, depth int) error {
	s := e.takeSorter(of)
	if e.w != nil {
		defer func() { e.sorters[of] = append(e.sorters[of], s) }()
	}
	e.buf = appendCount(e.buf, smallMapCode, map16Code, v.Len())
	if e.w == nil || v.Len() < largeMap || of.key.hasBinary() { // whose keys must be checked all together
		return e.pairsWithin(s, v, nil, nil, v.Len(), depth)
	}
	bounds, err := s.bounds(v, depth)
	for i := 0; i < ranges && err == nil; i++ {
		err = e.pairsWithin(s, v, bounds[i], bounds[i+1], v.Len()/(ranges-1), depth)
	}
	return err
}

// bounds returns those of the ranges, with nil at both ends. A map gives its keys in no order, so the first are a fair sample.
func (s *sorter) bounds(v reflect.Value, depth int) (bounds [ranges + 1][]byte, err error) {
	if err := s.gather(v, nil, nil, sampled, depth); err != nil {
		return bounds, err
	}
	for i := 1; i < ranges; i++ {
		bounds[i] = bytes.Clone(s.keyOf(s.pairs[i*sampled/ranges]))
	}
	s.keys.buf = make([]byte, 0, len(s.keys.buf)*(v.Len()/sampled+1)/(ranges-1))
	return bounds, nil
}

// pairsWithin encodes those whose keys are from low up to high, of which there are about so many.
func (e *encoder) pairsWithin(s *sorter, v reflect.Value, low, high []byte, about, depth int) error {
	s.values.SetLen(0)
	s.values.Grow(about)
	s.pairs = slices.Grow(s.pairs[:0], about)
	if err := s.gather(v, low, high, v.Len(), depth); err != nil {
		return err
	}
	for i := 1; i < len(s.pairs); i++ {
		if bytes.Equal(s.keyOf(s.pairs[i-1]), s.keyOf(s.pairs[i])) {
			return fmt.Errorf("a %s %w", s.of.Type, errSameKeys)
		}
	}
	if s.of.key.merges(s.keys.buf, len(s.pairs)) {
		return fmt.Errorf("a %s %w", s.of.Type, errSameKeys)
	}
	for _, p := range s.pairs {
		e.buf = append(e.buf, s.keyOf(p)...)
		if err := e.element(s.of.elem, s.values.Index(p.value), depth); err != nil {
			return err
		}
	}
	return nil
}

// gather takes up to limit pairs whose keys are from low up to high, and sorts them.
func (s *sorter) gather(v reflect.Value, low, high []byte, limit, depth int) error {
	s.keys.buf, s.pairs = s.keys.buf[:0], s.pairs[:0]
	s.values.SetLen(0)
	for next := v.MapRange(); len(s.pairs) < limit && next.Next(); {
		s.key.SetIterKey(next)
		p := pair{from: len(s.keys.buf), value: len(s.pairs)}
		if s.keys.value(s.of.key, s.key, depth) != nil || hasNaN(s.key) {
			return fmt.Errorf("a key of a %s does not encode, or is NaN", s.of.Type)
		}
		p.to = len(s.keys.buf)
		if key := s.keyOf(p); bytes.Compare(key, low) < 0 || (high != nil && bytes.Compare(key, high) >= 0) {
			s.keys.buf = s.keys.buf[:p.from]
			continue
		}
		s.values.Grow(1)
		s.values.SetLen(p.value + 1)
		s.values.Index(p.value).SetIterValue(next)
		s.pairs = append(s.pairs, p)
	}
	slices.SortFunc(s.pairs, func(a, b pair) int { return bytes.Compare(s.keyOf(a), s.keyOf(b)) })
	return nil
}

func hasNaN(key reflect.Value) bool { return !key.Equal(key) } //nolint:gocritic // Only a NaN differs from itself.
