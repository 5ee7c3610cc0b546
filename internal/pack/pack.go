// Package pack encodes users' values as canonical MessagePack, and decodes them
// safely from bytes that anyone may have sent.
package pack

import (
	"errors"
	"math"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// errMismatch has none of the decoder's own text. An error may be stored as a
// reply, so it must read the same with every version of the decoder.
var errMismatch = errors.New("its values do not fit the type")

var handle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{WriteExt: true}
	h.Canonical = true // map order is random otherwise
	h.MaxDepth = 4 * maxDepth
	// Scan has checked every length. A decoder that doubts them grows a []byte in
	// steps, in quadratic time.
	h.MaxInitLen = math.MaxInt
	h.ErrorIfNoArrayExpand = true // what does not fit is dropped in silence otherwise
	h.CheckCircularRef = true     // a ring of pointers overflows the stack otherwise
	// By default json tags count too, and "omitempty" would turn an empty map
	// into a nil one, on just those replicas that restored a snapshot.
	h.TypeInfos = codec.NewTypeInfos([]string{"codec"})
	return h
}()

// Append appends the encoding of *v to buf. It fails rather than write what
// Decode would refuse.
func Append[T any](buf []byte, v *T) ([]byte, error) {
	var encoded []byte
	if err := codec.NewEncoderBytes(&encoded, handle).Encode(v); err != nil {
		return nil, err
	}
	if err := scan(encoded); err != nil {
		return nil, err
	}
	if len(buf) == 0 {
		return encoded, nil
	}
	return append(buf, encoded...), nil
}

// Decode returns the T that b encodes, all of it. It shares no memory with b.
func Decode[T any](b []byte) (T, error) {
	var v, zero T
	if err := scan(b); err != nil {
		return zero, err
	}
	if b[0] == nilCode && !isNil(&zero) {
		return zero, errMismatch // the decoder would take it for the zero value
	}
	if codec.NewDecoderBytes(b, handle).Decode(&v) != nil {
		return zero, errMismatch
	}
	return v, nil
}

// isNil reports whether *v is encoded as nil.
func isNil[T any](v *T) bool {
	encoded, err := Append(nil, v)
	return err == nil && encoded[0] == nilCode
}
