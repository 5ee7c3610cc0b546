package queue

// maxSlab bounds what one part that is kept can keep alive.
const maxSlab = 16 << 10

// Slab gives out memory for small items that are freed in about the order of their making, with one
// allocation for many. The zero Slab is ready for use.
type Slab struct {
	free  []byte
	taken int // each allocation is as large as all before it, so at most half of the memory goes unused
}

// Take returns an empty slice with room for size bytes.
func (s *Slab) Take(size int) []byte {
	if size > maxSlab/4 {
		return make([]byte, 0, size)
	}
	if size > len(s.free) {
		s.free = make([]byte, max(size, s.taken))
	}
	part := s.free[:0:size]
	s.free, s.taken = s.free[size:], min(s.taken+size, maxSlab)
	return part
}
