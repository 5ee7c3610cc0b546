package typed_test

import (
	"bytes"
	"testing"

	"github.com/raftonce/raftonce/typed"
)

func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{"\x04note\xa2hi", "\x04note", "\x05note", "\x01x\x00", ""} {
		f.Add([]byte(seed))
	}
	note := typed.NewMessage[string]("note")
	f.Fuzz(func(t *testing.T, sealed []byte) {
		named := bytes.HasPrefix(sealed, []byte("\x04note"))
		if _, err := note.Decode(sealed); note.Is(sealed) != named || (err == nil && !named) {
			t.Fatalf("%x is taken for a note: %t, with the error %v", sealed, note.Is(sealed), err)
		}
	})
}
