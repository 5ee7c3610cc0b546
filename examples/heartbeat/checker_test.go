package main

import (
	"bytes"
	"reflect"
	"testing"
)

func TestCheckerCountsDuplicatesAndGaps(t *testing.T) {
	for _, tt := range []struct {
		story                  string
		arrive                 []uint64
		sent                   uint64
		duplicates, gaps, lost uint64
	}{
		{"in order", []uint64{1, 2, 3}, 3, 0, 0, 0},
		{"the last two are resent", []uint64{1, 2, 3, 2, 3, 4}, 4, 2, 0, 0},
		{"two are skipped", []uint64{1, 4, 5}, 5, 0, 2, 2},
		{"the first is skipped", []uint64{2, 3}, 3, 0, 1, 1},
		{"a late one is a gap but no duplicate", []uint64{1, 3, 2}, 3, 0, 1, 0},
		{"the middle of a gap comes late, twice", []uint64{1, 5, 3, 3}, 5, 1, 3, 2},
		{"the tail never comes", []uint64{1, 2}, 5, 0, 0, 3},
		{"only what was acked can be lost", []uint64{1, 5, 9}, 2, 0, 6, 1},
		{"a wild number", []uint64{1<<60 + 1}, 1, 0, 1 << 60, 1},
	} {
		t.Run(tt.story, func(t *testing.T) {
			var s sequence
			for _, n := range tt.arrive {
				s.see(n)
			}
			if s.Duplicates != tt.duplicates || s.Gaps != tt.gaps || s.lost(tt.sent) != tt.lost {
				t.Errorf("duplicates=%d gaps=%d lost=%d, want %d, %d and %d",
					s.Duplicates, s.Gaps, s.lost(tt.sent), tt.duplicates, tt.gaps, tt.lost)
			}
		})
	}
}

const testClient = 7

func beat(n uint64) message         { return message{typeBeat, testClient, n} }
func ack(id byte, n uint64) message { return message{typ: id, number: n} }

// reportAfter returns the report of a replica whose log is exactly log.
func reportAfter(log ...message) report {
	services := newServices()
	for _, m := range log {
		for _, s := range services {
			s.handle(m, func([]byte) {})
		}
	}
	return report{Services: copyStates(services)}
}

func TestSummaryNamesEachFault(t *testing.T) {
	same := func(log ...message) []report {
		return []report{reportAfter(log...), reportAfter(log...), reportAfter(log...)}
	}
	clean := []message{beat(1), ack(0, 1), ack(1, 1), ack(2, 1)}
	for _, tt := range []struct {
		story   string
		reports []report
		acked   uint64
		want    string
		faulty  bool
	}{
		{"no fault", same(clean...), 1,
			"beats=1 acks=3 kills=2 duplicates=0 gaps=0 lost=0 replicas=identical", false},
		{"an ack comes twice", same(beat(1), ack(0, 1), ack(1, 1), ack(2, 1), ack(1, 1)), 1,
			"beats=1 acks=4 kills=2 duplicates=1 gaps=0 lost=0 replicas=identical", true},
		{"a beat comes twice", same(beat(1), beat(1), ack(0, 1), ack(1, 1), ack(2, 1), ack(0, 2), ack(1, 2), ack(2, 2)), 1,
			"beats=2 acks=6 kills=2 duplicates=1 gaps=0 lost=0 replicas=identical", true},
		{"two acks change places", same(beat(1), beat(2), ack(0, 2), ack(1, 1), ack(2, 1), ack(0, 1), ack(1, 2), ack(2, 2)), 2,
			"beats=2 acks=6 kills=2 duplicates=0 gaps=1 lost=0 replicas=identical", true},
		{"an acked beat never ran", same(clean...), 2,
			"beats=1 acks=3 kills=2 duplicates=0 gaps=0 lost=1 replicas=identical", true},
		{"an offered ack never came", same(clean[:3]...), 1,
			"beats=1 acks=2 kills=2 duplicates=0 gaps=0 lost=1 replicas=identical", true},
		{"one replica has another order", append(same(clean...)[:2], reportAfter(beat(1), ack(1, 1), ack(0, 1), ack(2, 1))), 1,
			"beats=1 acks=3 kills=2 duplicates=0 gaps=0 lost=0 replicas=differ", true},
	} {
		t.Run(tt.story, func(t *testing.T) {
			sum := summarize(tt.reports, testClient, tt.acked, 2)
			if sum.String() != tt.want || sum.faulty() != tt.faulty {
				t.Errorf("got  %v, faulty: %t\nwant %s, faulty: %t", sum, sum.faulty(), tt.want, tt.faulty)
			}
		})
	}
}

func TestFaultsSurviveASnapshot(t *testing.T) {
	want := reportAfter(beat(1), beat(1), beat(4), ack(2, 2)).Services[0]
	view, err := (&service{state: want}).Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if _, err := view.WriteTo(&file); err != nil {
		t.Fatal(err)
	}
	restored := service{state: reportAfter(message{typeBeat, testClient + 1, 1}).Services[0]}
	if err := restored.Restore(&file); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(restored.state, want) {
		t.Errorf("restored %+v, want %+v", restored.state, want)
	}
}
