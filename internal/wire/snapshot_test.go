package wire

import (
	"bytes"
	"errors"
	"testing"
)

func encodeItems(all []Item) []byte {
	var buf bytes.Buffer
	w := NewItemWriter(&buf)
	for _, item := range all {
		w.Put(item)
	}
	if err := w.Close(); err != nil {
		panic(err)
	}
	return buf.Bytes()
}

func decodeItems(b []byte) (all []Item, err error) {
	r := bytes.NewReader(b)
	err = ReadItems(r, func(item Item) error {
		all = append(all, item)
		return nil
	})
	return all, whole(r, err)
}

func TestASnapshotWithAnyBitFlippedIsAnError(t *testing.T) {
	snapshot := encodeItems(samples.items)
	for bit := range 8 * len(snapshot) {
		if snapshotFormat.accepts(t, flipped(snapshot, bit)) {
			t.Errorf("bit %d went unnoticed", bit)
		}
	}
}

func TestASnapshotHasOneHeadAtItsStart(t *testing.T) {
	for _, all := range [][]Item{{}, {&OfferItem{}}, {&OfferItem{}, &Head{}}, {&Head{}, &Head{}}} {
		if _, err := decodeItems(encodeItems(all)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%#v: got %v", all, err)
		}
	}
}

func TestReadingItemsStopsWhereTheServicesPartStarts(t *testing.T) {
	stream := bytes.NewBuffer(append(encodeItems(samples.items), "service"...))
	if err := ReadItems(stream, func(Item) error { return nil }); err != nil || stream.String() != "service" {
		t.Errorf("left %q, with %v", stream, err)
	}
}
