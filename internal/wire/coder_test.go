package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestAMessageOutOfBoundsIsMalformed(t *testing.T) {
	one := commandsOf(Command{})
	for name, frame := range map[string][]byte{
		"number 0":            AppendMessage(nil, &Batch{First: 0, Commands: one}),
		"numbers that wrap":   AppendMessage(nil, &Batch{First: math.MaxUint64, Commands: commandsOf(Command{}, Command{})}),
		"too many commands":   AppendMessage(nil, &Batch{First: 1, Commands: commandsOf(make([]Command, MaxWindow+1)...)}),
		"too large a command": AppendMessage(nil, &Batch{First: 1, Commands: commandsOf(Command{Body: make([]byte, MaxMessage+1)})}),
		"an unknown status":   AppendMessage(nil, &Batch{First: 1, Commands: commandsOf(Command{Refusal: lastStatus + 1})}),
		"an empty option":     AppendMessage(nil, &Batch{First: 1, Commands: Commands{n: 1, raw: []byte{hasRefusal, byte(OK), 0}}}),
		"no credit":           AppendMessage(nil, &Welcome{Epoch: 1, TTL: 1, Patience: 1, WindowBytes: 1}),
		"a negative duration": AppendMessage(nil, &Welcome{Epoch: 1, TTL: -1, Patience: 1, WindowCommands: 1, WindowBytes: 1}),
		"too long an address": AppendMessage(nil, &Redirect{Leader: strings.Repeat("x", MaxText+1)}),
		"too many members":    AppendMessage(nil, &Redirect{Members: make([]string, MaxMembers+1)}),
		"an unknown reason":   AppendMessage(nil, &Ended{Reason: lastReason + 1}),
		"a record's kind":     {new(Tick).recordKind()},
		"a padded integer":    {new(Goodbye).messageKind() | 0x80, 0},
		"a 71-bit integer":    append(bytes.Repeat([]byte{0xff}, 10), 1),
	} {
		if _, err := DecodeMessage(frame); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhatWouldNotDecodeIsNotStored(t *testing.T) {
	long := make([]byte, MaxLabel+1)
	for name, entry := range map[string]*Entry{
		"a negative step":   {Step: -1},
		"too many records":  {Records: slices.Repeat([]Record{&Tick{}}, MaxRecords+1)},
		"too long a name":   {Records: []Record{&Evict{Name: string(long)}}},
		"too long a key":    {Records: []Record{&Submit{Batch: Batch{First: 1, Commands: commandsOf(Command{Key: long})}}}},
		"numbers that wrap": {Records: []Record{&Submit{Batch: Batch{First: math.MaxUint64, Commands: commandsOf(Command{})}}}},
	} {
		if encoded, err := AppendEntry(nil, entry); !errors.Is(err, ErrMalformed) || encoded != nil {
			t.Errorf("%s: got %d bytes, and the error %v", name, len(encoded), err)
		}
	}
	w := NewItemWriter(io.Discard)
	w.Put(&KeyItem{Name: string(long)})
	if err := w.Close(); !errors.Is(err, ErrMalformed) {
		t.Errorf("a snapshot with too long a key: got %v", err)
	}
}

func TestTheLargestReplyFitsAnAckAndASnapshot(t *testing.T) {
	reply := Reply{Status: Failed, Code: math.MinInt64, Body: make([]byte, MaxMessage)}.Encode()
	frame := AppendMessage(nil, &Acks{First: math.MaxUint64, Replies: [][]byte{make([]byte, FrameTarget), reply}})
	if _, err := DecodeMessage(frame); err != nil || len(frame) > MaxFrame {
		t.Errorf("in a frame of %d bytes: %v", len(frame), err)
	}
	if _, err := decodeItems(encodeItems([]Item{&Head{}, &ReplyItem{Reply: reply}})); err != nil {
		t.Errorf("in a snapshot: %v", err)
	}
}

func TestAFalseCountAllocatesLittle(t *testing.T) {
	frame := binary.AppendUvarint([]byte{new(Acks).messageKind(), 1}, MaxWindow)
	const runs = 100
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range runs {
		if _, err := DecodeMessage(frame); !errors.Is(err, ErrMalformed) {
			t.Fatalf("got %v", err)
		}
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / runs; each >= MaxWindow {
		t.Errorf("%d bytes of input allocated %d", len(frame), each)
	}
}

func TestAppendingToADecodedSliceLeavesItsNeighbourAlone(t *testing.T) {
	frame := AppendMessage(nil, &sampleBatch)
	m, err := DecodeMessage(frame)
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range m.(*Batch).Commands.All() {
		_ = append(cmd.Body, 0xff)
	}
	if !bytes.Equal(frame, AppendMessage(nil, &sampleBatch)) {
		t.Errorf("the frame has become %x", frame)
	}
}

func TestCommandsComeOutAsTheyWentIn(t *testing.T) {
	commands := commandsOf(Command{Body: []byte("forgotten")})
	commands.Reset()
	for _, cmd := range sampleCommands {
		commands.Add(cmd.Encode())
	}
	var got []Command
	for _, cmd := range commands.All() {
		got = append(got, cmd)
	}
	if !reflect.DeepEqual(got, sampleCommands) {
		t.Errorf("got %+v; want %+v", got, sampleCommands)
	}
}

func TestCommandsCanBeCutAnywhereAndAddedTo(t *testing.T) {
	for n := range len(sampleCommands) + 1 {
		all := commandsOf(sampleCommands...)
		first, rest := all.Cut(n)
		for i, part := range []Commands{first, rest} {
			want := commandsOf([][]Command{sampleCommands[:n], sampleCommands[n:]}[i]...)
			if part.n != want.n || !bytes.Equal(part.raw, want.raw) {
				t.Errorf("part %d of Cut(%d) is %+v; want %+v", i, n, part, want)
			}
			part.Add((&Command{Body: []byte("!")}).Encode())
		}
		if !reflect.DeepEqual(all, commandsOf(sampleCommands...)) {
			t.Errorf("adding to the parts of Cut(%d) changed the whole", n)
		}
	}
}

func TestALaterFormatIsToldFromDamageAndNamed(t *testing.T) {
	entry, snapshot := sealed([]byte{Format + 1}), encodeItems(samples.items)
	snapshot[len(SnapshotMagic)] = Format + 1
	if !IsEntry(entry) {
		t.Error("an entry of a later format is taken for someone else's, and would be skipped")
	}
	_, entryErr := DecodeEntry(entry)
	_, snapshotErr := decodeItems(snapshot)
	for _, err := range []error{entryErr, snapshotErr} {
		if !errors.Is(err, ErrFormat) || errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), fmt.Sprint("version ", Format+1)) {
			t.Errorf("got %v", err)
		}
	}
}
