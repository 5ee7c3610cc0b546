package wal

import (
	"cmp"
	"slices"
)

// place is where an entry's record lies.
type place struct {
	index   uint64
	segment *segment
	offset  int64
	length  int32 // with its header
}

// index has the place of each entry that is in the log, by rising index. There may be gaps.
type index []place

func (x index) first() uint64 {
	if len(x) == 0 {
		return 0
	}
	return x[0].index
}

func (x index) last() uint64 {
	if len(x) == 0 {
		return 0
	}
	return x[len(x)-1].index
}

// search returns where an entry is, or would be.
func (x index) search(entry uint64) (int, bool) {
	return slices.BinarySearchFunc(x, entry, func(p place, entry uint64) int { return cmp.Compare(p.index, entry) })
}

// span returns the part of x that has the entries from first through last.
func (x index) span(first, last uint64) (from, to int) {
	from, _ = x.search(first)
	to, found := x.search(last)
	if found {
		to++
	}
	return from, max(from, to)
}

func (x *index) delete(first, last uint64) {
	if from, to := x.span(first, last); from == 0 {
		*x = (*x)[to:]
	} else {
		*x = slices.Delete(*x, from, to)
	}
}
