package wire

import (
	"math"
	"slices"
	"testing"
	"time"
)

var (
	sampleSession  = Session{ID: [16]byte{1, 2, 3, 15: 16}, Epoch: 1<<32 + 1}
	sampleSettings = Settings{
		Cluster: [16]byte{7}, SessionTTL: time.Minute, MaxSessions: 100, MaxMessageBytes: MaxMessage, WindowCommands: MaxWindow, WindowBytes: 1 << 20,
		KeyRetention: time.Hour, MaxKeys: 200, MaxKeyBytes: 300, MaxTimers: 400, MaxEventBytes: 500, MaxBacklogBytes: 600,
	}
	sampleMembers  = []string{"one.example:7000", "", "[::1]:7002"}
	sampleCommands = []Command{
		{Body: []byte("first"), Key: []byte("key"), Fingerprint: []byte("print")},
		{},
		{Op: lastOp, Cursor: []byte("line 7"), Deadline: math.MaxInt64},
		{Cursor: []byte{}},
		{Expect: []byte{}},
		{Body: []byte("linked"), Expect: []byte("before"), Cursor: (&LinkCursor{1, 2, []Position{{3, 4, 5}}}).Append(nil)},
		{Body: []byte("why"), Refusal: RefusedTooLarge},
	}
	sampleEvents = EventFloor{Subscription: 3, Floor: 4}
	sampleBatch  = Batch{Events: sampleEvents, Floor: 1<<32 - 2, First: 1<<32 - 1, Commands: commandsOf(sampleCommands...)}
)

// samples feeds every round trip and seeds every fuzz target. Give each new
// type a line, and each new field a value that is not zero.
var samples = struct {
	messages []Message
	records  []Record
	items    []Item // in the order of a snapshot
	replies  []Reply
	hellos   []Hello
}{
	messages: []Message{
		&Open{ID: sampleSession.ID, Name: "name", Expected: 6},
		&Resume{Session: sampleSession, Floor: math.MaxUint64, Name: "name"},
		&sampleBatch,
		&Batch{},
		&Ping{Floor: 128, Events: sampleEvents},
		&Query{Number: 1, After: 2, Body: []byte("how many?")},
		&Answer{Number: 1, Reply: Reply{Body: []byte("three")}.Encode()},
		&Events{Subscription: 3, First: 5, Events: [][]byte{[]byte("news"), nil}, Overflowed: true},
		&Taken{Epoch: 6},
		&Goodbye{},
		&Confirm{Epoch: 7},
		&Redirect{Leader: sampleMembers[0], Members: sampleMembers},
		&Redirect{},
		&Welcome{Epoch: 7, TTL: time.Minute, Patience: time.Second, Members: sampleMembers, Cursor: []byte("line 7"), MaxMessageBytes: 1, WindowCommands: 2, WindowBytes: 3},
		&Acks{First: 1 << 40, Replies: [][]byte{Reply{Body: []byte("yes")}.Encode(), Reply{}.Encode()}},
		&Rewind{},
		&Pong{Members: sampleMembers},
		&Ended{Reason: lastReason},
	},
	records: []Record{
		&sampleSettings,
		&Tick{},
		&Versions{Format: 2, Service: 3},
		&Restore{},
		&Evict{Epoch: 4, Name: "name"},
		&Finished{Through: 10},
		&Open{ID: sampleSession.ID},
		&Resume{Session: sampleSession, Floor: 5},
		&Submit{Session: sampleSession, Batch: sampleBatch},
		&Submit{Session: sampleSession, Batch: Batch{Floor: 9}},
		&Close{Session: sampleSession},
		&Direct{Command: sampleCommands[0]},
		&Lanes{LaneSettings: LaneSettings{1, 2, 3}, Mark: []string{"east", "west"}, Seed: 4},
		&Handled{Lane: "lane", Position: Position{3, 4, 5}, Outcome: Delivered},
		&Handled{Position: Position{Number: 4}, Floor: 2, Outcome: Reported, Report: []byte("paid")},
		&Bind{Lane: "lane", Receiver: 2, Delivered: Position{3, 4, 5}, Ahead: true},
		&ResetLink{Lane: "lane", How: lastReset},
	},
	items: []Item{
		&Head{Settings: sampleSettings, Table: 2, Index: 1, Now: math.MinInt64, Clock: 3, LastEpoch: 4, RestoredEpoch: 2, Expiries: 11, Versions: Versions{Format: 1, Service: 3}, LastTimer: 9, EffectFloor: 10, Hash: math.MaxUint64, Commands: 6, Duplicates: 7, Failures: 8},
		&SessionItem{Session: sampleSession, Name: "name", TTL: time.Minute, Renewed: time.Hour, Floor: 1 << 33},
		&ReplyItem{Reply: Reply{Body: []byte("stored")}.Encode()},
		&MailboxItem{EventFloor: sampleEvents, Overflowed: true},
		&EventItem{Event: []byte("news")},
		&NameItem{Name: "name", Epoch: 6, Cursor: []byte("line 7")},
		&TimerItem{At: -5, Number: 9, Owner: Outermost.Member(1), Key: "alarm", Body: []byte("ring")},
		&EffectItem{Position: Position{Number: 11, Emitted: 12}, Service: 1, Body: []byte("charge")},
		&OfferItem{Service: 2, Body: []byte("offered")},
		&OfferItem{},
		&LanesItem{Settings: LaneSettings{1, 2, 3}, Era: math.MaxUint64, Last: 5},
		&LinkItem{Lane: "lane", Sender: 1, Receiver: 2, Delivered: Position{3, 4, -5}, Left: Position{6, 7, 8}, Ahead: true, Accepts: true},
		&LaneEffectItem{Position: Position{3, 4, 5}, Lane: "lane", Service: 1, Body: []byte("hook")},
		&CountsItem{Stub: true, Sessions: 1, Names: 2, Keys: 3, KeyBytes: 4, Timers: 5, Events: 6, Effects: 7, Offers: 8},
		&KeyItem{Name: "key", Fingerprint: sampleSession.ID, Index: 9, Expires: time.Hour, Reply: Reply{}.Encode()},
	},
	replies: []Reply{
		{},
		{Body: []byte("done")},
		{Status: Failed, Code: math.MinInt64, Body: []byte("no")},
		{Status: Failed, Code: math.MaxInt64},
		{Status: FailedTooLarge, Body: []byte("a reply")},
		{Status: lastStatus, Body: []byte("refused")},
	},
	hellos: []Hello{
		{Purpose: ForClient},
		{Purpose: lastPurpose, ID: "n1", Cluster: [16]byte{7}, Addr: "one.example:7000", Admission: 5, Format: 1, ServiceVersion: 3},
	},
}

func commandsOf(commands ...Command) (l Commands) {
	for _, m := range commands {
		l.Add(m.Encode())
	}
	return l
}

// sampleEntries has each record alone, all together, and none.
func sampleEntries() []*Entry {
	entries := []*Entry{{}, {Format: Format, Wall: math.MaxInt64, Step: time.Second, Table: 2, Mark: Mark{Index: 3, Hash: 4}, Records: samples.records}}
	for _, r := range samples.records {
		entries = append(entries, &Entry{Wall: -1, Records: []Record{r}})
	}
	return entries
}

func TestEveryKindHasASample(t *testing.T) {
	wantAllSampled(t, messages, samples.messages)
	wantAllSampled(t, records, samples.records)
	wantAllSampled(t, items, samples.items)
}

func wantAllSampled[V value](t *testing.T, f family[V], samples []V) {
	for kind, member := range f.members {
		if !slices.ContainsFunc(samples, func(v V) bool { return f.kindOf(v) == kind }) {
			t.Errorf("%T has no sample", member())
		}
	}
}
