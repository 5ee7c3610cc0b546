package wire

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

// format is a decoder, its encoder, and values to try them on.
type format[T any] struct {
	samples []T
	encode  func(T) []byte
	decode  func([]byte) (T, error)
}

var (
	messageFormat = format[Message]{samples: samples.messages, decode: DecodeMessage, encode: func(m Message) []byte { return AppendMessage(nil, m) }}
	entryFormat   = format[*Entry]{samples: sampleEntries(), decode: DecodeEntry, encode: func(e *Entry) []byte { return sound(AppendEntry(nil, e)) }}
	replyFormat   = format[Reply]{samples: samples.replies, decode: DecodeReply, encode: Reply.Encode}
	helloFormat   = format[Hello]{samples: samples.hellos, decode: DecodeHello, encode: Hello.Encode}
	itemFormat    = format[Item]{samples: samples.items, decode: items.decode, encode: func(i Item) []byte { return sound(items.append(nil, i)) }}
	placeFormat   = rowFormat(&Place{Owner: [16]byte{1}, Applied: 2, FirstOffer: 3, SweptKey: 4, FirstKey: 5, NextKey: 6, KeyBytes: 7})
	keyFormat     = rowFormat(&StoredKey{Number: 1, Fingerprint: [16]byte{2}, Index: 3, Reply: []byte("reply")})
	orderFormat   = rowFormat(&KeyOrder{Name: "key", Expires: 1, Cost: 2})

	sectionFormat  = format[[]byte]{samples: [][]byte{{}, []byte("x"), []byte("sixteen bytes...")}, decode: decodeSection, encode: encodeSection}
	snapshotFormat = format[[]Item]{samples: [][]Item{samples.items[:1], samples.items}, decode: decodeItems, encode: encodeItems}
)

func rowFormat[T any, P interface {
	*T
	Row
}](sample P) format[P] {
	return format[P]{samples: []P{sample}, encode: func(row P) []byte { return sound(EncodeRow(row)) }, decode: func(b []byte) (P, error) {
		row := P(new(T))
		return row, DecodeRow(b, row)
	}}
}

func sound(encoded []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return encoded
}

func eachFormat(t *testing.T, test func(*testing.T, anyFormat)) {
	for name, f := range map[string]anyFormat{
		"message": messageFormat, "entry": entryFormat, "reply": replyFormat, "hello": helloFormat,
		"item": itemFormat, "section": sectionFormat, "snapshot": snapshotFormat,
		"place": placeFormat, "stored key": keyFormat, "key order": orderFormat,
	} {
		t.Run(name, func(t *testing.T) { test(t, f) })
	}
}

type anyFormat interface {
	roundTrip(t *testing.T)
	encodings() [][]byte
	accepts(t *testing.T, b []byte) bool
}

func (f format[T]) roundTrip(t *testing.T) {
	for _, want := range f.samples {
		if got, err := f.decode(f.encode(want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%#v came back as %#v, %v", want, got, err)
		}
	}
}

func (f format[T]) encodings() (all [][]byte) {
	for _, sample := range f.samples {
		all = append(all, f.encode(sample))
	}
	return all
}

// accepts reports whether b decodes, and fails the test unless b is then the
// only encoding of its value.
func (f format[T]) accepts(t *testing.T, b []byte) bool {
	t.Helper()
	v, err := f.decode(b)
	if err != nil {
		if !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrFormat) {
			t.Fatalf("%x: %q is neither ErrMalformed nor ErrFormat", b, err)
		}
		return false
	}
	if again := f.encode(v); !bytes.Equal(again, b) {
		t.Fatalf("%x decodes to %#v, which encodes to %x", b, v, again)
	}
	return true
}

func TestEverySampleComesBackAsItWas(t *testing.T) {
	eachFormat(t, func(t *testing.T, f anyFormat) { f.roundTrip(t) })
}

func TestNothingDecodesCutOffOrWithMoreBehindIt(t *testing.T) {
	eachFormat(t, func(t *testing.T, f anyFormat) {
		for _, b := range f.encodings() {
			for n := range b {
				if f.accepts(t, b[:n]) {
					t.Errorf("the first %d bytes of %x decode", n, b)
				}
			}
			if f.accepts(t, append(b, 0)) {
				t.Errorf("%x decodes with a byte behind it", b)
			}
		}
	})
}

func TestAFlippedBitGivesAnErrorOrAnotherValue(t *testing.T) {
	eachFormat(t, func(t *testing.T, f anyFormat) {
		for _, b := range f.encodings() {
			for bit := range 8 * len(b) {
				f.accepts(t, flipped(b, bit))
			}
		}
	})
}

func flipped(b []byte, bit int) []byte {
	b = bytes.Clone(b)
	b[bit/8] ^= 1 << (bit % 8)
	return b
}
