package wire

import (
	"bytes"
	"slices"
	"testing"
)

func fuzz(f *testing.F, format anyFormat) {
	for _, seed := range format.encodings() {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) { format.accepts(t, b) })
}

func FuzzMessage(f *testing.F)  { fuzz(f, messageFormat) }
func FuzzEntry(f *testing.F)    { fuzz(f, entryFormat) }
func FuzzReply(f *testing.F)    { fuzz(f, replyFormat) }
func FuzzHello(f *testing.F)    { fuzz(f, helloFormat) }
func FuzzItem(f *testing.F)     { fuzz(f, itemFormat) }
func FuzzSection(f *testing.F)  { fuzz(f, sectionFormat) }
func FuzzSnapshot(f *testing.F) { fuzz(f, snapshotFormat) }

// The checksum stops nearly every mutation of a whole snapshot, so this target
// mutates the items and then gives them a right one.
func FuzzSnapshotItems(f *testing.F) {
	start := append([]byte(SnapshotMagic), Layout)
	for _, snapshot := range snapshotFormat.encodings() {
		seed, err := decodeSection(bytes.TrimPrefix(snapshot, start))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) { snapshotFormat.accepts(t, slices.Concat(start, encodeSection(b))) })
}

// Likewise for an entry.
func FuzzEntryContent(f *testing.F) {
	for _, entry := range entryFormat.encodings() {
		f.Add(entry[len(entryMagic) : len(entry)-sumBytes])
	}
	f.Fuzz(func(t *testing.T, b []byte) { entryFormat.accepts(t, sealed(b)) })
}

// A leader moves what a client sent into an entry without encoding it again.
func FuzzBatchMakesAnEntryThatDecodes(f *testing.F) {
	f.Add(AppendMessage(nil, &sampleBatch))
	f.Fuzz(func(t *testing.T, b []byte) {
		m, _ := DecodeMessage(b)
		batch, ok := m.(*Batch)
		if !ok {
			return
		}
		entry := entryFormat.encode(&Entry{Records: []Record{&Submit{Session: sampleSession, Batch: *batch}}})
		if !entryFormat.accepts(t, entry) {
			t.Fatalf("the batch %x makes an entry that does not decode", b)
		}
		var again Commands
		for _, cmd := range batch.Commands.All() {
			again.Add(cmd.Encode())
		}
		if !bytes.Equal(again.raw, batch.Commands.raw) {
			t.Fatalf("the commands %x are read as %x", batch.Commands.raw, again.raw)
		}
	})
}
