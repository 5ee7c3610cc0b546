package queue

// maxSlab bounds what one part that is kept can keep alive.
const maxSlab = 16 << 10

// Slab gives out memory for small items that are freed in about the order of their making, with one
// allocation for many. The zero Slab is ready for use.
type Slab struct{ free []byte }

// Take returns an empty slice with room for size bytes. likely is how many more may be wanted soon.
func (s *Slab) Take(size, likely int) []byte {
	if size > maxSlab/4 {
		return make([]byte, 0, size)
	}
	if size > len(s.free) {
		s.free = make([]byte, min(size+likely, maxSlab))
	}
	part := s.free[:0:size]
	s.free = s.free[size:]
	return part
}
