package harness

import "github.com/raftonce/raftonce/internal/wire"

// Entry returns the encoding of e, and panics if e is out of bounds.
func Entry(e *wire.Entry) []byte {
	encoded, err := wire.AppendEntry(nil, e)
	if err != nil {
		panic(err)
	}
	return encoded
}
