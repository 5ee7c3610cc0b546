package wire

import (
	"errors"
	"testing"
)

// sealed puts the magic before a format and its content, and a right checksum after.
func sealed(content []byte) []byte {
	return appendSum(append([]byte(entryMagic), content...), len(entryMagic))
}

func TestEntryWithAnyBitFlippedIsStillOursAndIsRefused(t *testing.T) {
	for _, entry := range entryFormat.encodings() {
		for bit := range 8 * len(entry) {
			damaged := flipped(entry, bit)
			if _, err := DecodeEntry(damaged); !IsEntry(damaged) || !errors.Is(err, errChecksum) {
				t.Fatalf("with bit %d of %x flipped, IsEntry is %v and the error is %v", bit, entry, IsEntry(damaged), err)
			}
		}
	}
}

func TestBytesThatOnlyLookLikeAnEntryAreSomeoneElses(t *testing.T) {
	for _, foreign := range []string{"", "\xc1once", "nonce=12345678", "\xc1onc!\x01 and more"} {
		if IsEntry([]byte(foreign)) {
			t.Errorf("%q is taken for an entry", foreign)
		}
	}
}
