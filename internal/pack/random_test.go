package pack

import (
	"bytes"
	"errors"
	"math/rand"
	"reflect"
	"testing"
	"testing/iotest"
	"testing/quick"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

func randomType(r *rand.Rand, depth int, asKey bool) reflect.Type {
	scalars := []reflect.Type{
		reflect.TypeFor[bool](), reflect.TypeFor[int8](), reflect.TypeFor[int32](), reflect.TypeFor[int](), reflect.TypeFor[uint8](),
		reflect.TypeFor[uint16](), reflect.TypeFor[uint64](), reflect.TypeFor[float32](), reflect.TypeFor[float64](), reflect.TypeFor[string](),
	}
	inner := func() reflect.Type { return randomType(r, depth-1, asKey) }
	switch choice := r.Intn(6); {
	case depth == 0 || choice == 0 || (asKey && choice > 2):
		return scalars[r.Intn(len(scalars))]
	case choice == 1:
		return reflect.ArrayOf(2, inner())
	case choice == 2:
		return reflect.StructOf([]reflect.StructField{{Name: "B", Type: inner()}, {Name: "A", Type: inner()}})
	case choice == 3:
		return reflect.SliceOf(inner())
	case choice == 4:
		return reflect.PointerTo(reflect.StructOf([]reflect.StructField{{Name: "P", Type: inner()}}))
	}
	return reflect.MapOf(randomType(r, 1, true), inner())
}

func fill(r *rand.Rand, v reflect.Value) reflect.Value {
	fresh := func(t reflect.Type) reflect.Value { return fill(r, reflect.New(t).Elem()) }
	switch n, kind := r.Intn(5)-1, v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(r, v.Field(i))
		}
	case n < 0:
	case kind == reflect.Pointer:
		v.Set(fresh(v.Type().Elem()).Addr())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range n {
			v.SetMapIndex(fresh(v.Type().Key()), fresh(v.Type().Elem()))
		}
	case kind == reflect.Slice, kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(r, v.Index(i))
		}
	default:
		scalar, _ := quick.Value(v.Type(), r)
		v.Set(scalar)
	}
	return v
}

func TestRandomValuesOfRandomTypesComeBackWhole(t *testing.T) {
	for seed := range int64(3000) {
		r := rand.New(rand.NewSource(seed))
		want := fill(r, reflect.New(randomType(r, 4, false)).Elem())
		var (
			whole    encoder
			streamed bytes.Buffer
		)
		stream := encoder{w: &streamed, sorters: map[*shape][]*sorter{}}
		if err := errors.Join(whole.whole(want), stream.whole(want), stream.flush(), scan(whole.buf)); err != nil || !bytes.Equal(whole.buf, streamed.Bytes()) {
			t.Fatalf("seed %d: %#v is %x, and as a stream %x, with the error %v", seed, want, whole.buf, streamed.Bytes(), err)
		}
		for _, from := range []source{{rest: whole.buf}, {r: iotest.OneByteReader(&streamed), buf: make([]byte, readBytes)}} {
			got := reflect.New(want.Type()).Elem()
			if from.r != nil {
				fill(r, got) // none of which may be left
			}
			if err := (&decoder{source: from}).whole(got, from.r != nil); err != nil || !reflect.DeepEqual(got.Interface(), want.Interface()) {
				t.Fatalf("seed %d: %#v came back as %#v, with the error %v", seed, want, got, err)
			}
		}
	}
}

// wantSameBytes compares with go-msgpack, which shows that what we write is MessagePack.
func wantSameBytes[T any](t *testing.T, v T) {
	t.Helper()
	handle := &codec.MsgpackHandle{WriteExt: true}
	handle.Canonical = true
	var theirs []byte
	if err := codec.NewEncoderBytes(&theirs, handle).Encode(v); err != nil || !bytes.Equal(encode(t, v), theirs) {
		t.Fatalf("we write %.40x for a %T, and go-msgpack %.40x, with the error %v", encode(t, v), v, theirs, err)
	}
	roundTrip(t, v)
}

func TestEachSideOfEveryBoundaryIsWrittenAsGoMsgpackWritesIt(t *testing.T) {
	for bit := range 64 {
		for _, x := range []uint64{1<<bit - 1, 1 << bit, 1<<bit + 1} {
			wantSameBytes(t, x)
			wantSameBytes(t, []int64{int64(x), -int64(x)})
			wantSameBytes(t, point{int(x), -1})
			wantSameBytes(t, float32(x))
			wantSameBytes(t, float64(x))
			if bit <= 40 {
				wantSameBytes(t, []time.Time{time.Unix(int64(x), 0).UTC(), time.Unix(int64(x), 999_999_999).UTC(), time.Unix(-int64(x), 1).UTC()})
			}
			if bit <= 16 {
				wantSameBytes(t, string(make([]byte, x)))
				wantSameBytes(t, make([]byte, x))
				wantSameBytes(t, make([]bool, x))
			}
			if bit <= 8 {
				wantSameBytes(t, filled(int(x)))
			}
		}
	}
}
