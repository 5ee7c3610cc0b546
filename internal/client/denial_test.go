package client

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// A released follower denies a Resume, and any follower denies an Open.
func TestFollowersDenialEndsNoClientThatHasHadASession(t *testing.T) {
	for name, interrupt := range map[string]func(leader *call){
		"resuming":  func(leader *call) { _ = leader.link.Close() },
		"reopening": func(leader *call) { leader.send(&wire.Ended{Reason: wire.Expired}) },
	} {
		t.Run(name, func(t *testing.T) {
			var asked, denied atomic.Int32
			stale := newNode(t, func(wire.Message) wire.Message {
				denied.Add(1)
				return &wire.Ended{Reason: wire.Denied}
			})
			members := []string{stale.addr}
			sound := newNode(t, func(wire.Message) wire.Message {
				if asked.Add(1) > 1 && denied.Load() < 3 {
					return &wire.Redirect{Members: members}
				}
				return welcome()
			})
			c := dialWith(t, Config{Addrs: []string{sound.addr}, Reopen: true})
			interrupt(harness.Receive(t, "a connection", sound.calls))
			select {
			case <-sound.calls:
			case <-c.Done():
				t.Fatal(c.Err())
			}
		})
	}
}

func TestDenialEndsAClientWhenItComesFromTheLeaderOrFromAllWhoAnswer(t *testing.T) {
	for name, followerSays := range map[string]func(leader string) wire.Message{
		"the follower names the leader": func(leader string) wire.Message {
			return &wire.Redirect{Leader: leader, Members: []string{leader}}
		},
		"the follower tells nothing": func(string) wire.Message { return new(wire.Redirect) },
		"the follower denies too":    func(string) wire.Message { return &wire.Ended{Reason: wire.Denied} },
	} {
		t.Run(name, func(t *testing.T) {
			next := newNode(t, func(wire.Message) wire.Message { return &wire.Ended{Reason: wire.Denied} })
			follower := newNode(t, func(wire.Message) wire.Message { return followerSays(next.addr) })
			first := newNode(t, func(first wire.Message) wire.Message {
				if isResume(first) {
					return new(wire.Pong) // which counts as no answer
				}
				w := welcome()
				w.Members = []string{follower.addr, next.addr}
				return w
			})
			c := dial(t, first.addr)
			must(t, harness.Receive(t, "a connection", first.calls).link.Close())
			harness.Receive(t, "the client to end", c.Done())
			if err := c.Err(); !errors.Is(err, wire.ErrDenied) {
				t.Fatalf("Err is %v", err)
			}
		})
	}
}

// askThree returns the verdict that a client believes, when a has been its leader.
func askThree(t *testing.T, first wire.Message, play func(addr string, far *actor)) (wire.Message, error) {
	s := newStage(t, func(addr string, _ int, far *actor) { play(addr, far) })
	f := newFinder(tcp.Dialer{Connect: s.connect}, []string{"a", "b", "c"}, quiet)
	f.leader, f.cluster = "a", clusterOf(ours)
	link, answer, err := f.find(bounded(t), first, defaults)
	if err == nil {
		_ = link.Close()
	}
	return answer, err
}

func TestDenialOfAFormerLeaderDoesNotEndAClientThatReopens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, err := askThree(t, new(wire.Open), func(addr string, far *actor) {
			far.greet()
			far.say(map[string]wire.Message{"a": &wire.Ended{Reason: wire.Denied}, "b": welcome(), "c": new(wire.Redirect)}[addr])
		})
		if _, welcomed := answer.(*wire.Welcome); !welcomed {
			t.Errorf("got %#v and the error %v", answer, err)
		}
	})
}

func TestFailuresFromBeforeADenialDoNotMakeItFinal(t *testing.T) {
	for range 50 {
		synctest.Test(t, func(t *testing.T) {
			back := time.Now().Add(200 * time.Millisecond)
			_, err := askThree(t, new(wire.Resume), func(addr string, far *actor) {
				if time.Now().After(back) {
					far.greet()
					far.say(map[string]wire.Message{"a": welcome(), "b": &wire.Ended{Reason: wire.Denied}, "c": new(wire.Redirect)}[addr])
				}
			})
			must(t, err)
		})
	}
}

func TestDenialOfAResumeInProtocol2IsFinalThoughNoNodeNamesTheLeader(t *testing.T) {
	hello := ours
	hello.Format = 2
	leader := newNodeAs(t, always(hello), func(wire.Message) wire.Message { return &wire.Ended{Reason: wire.Denied} })
	cutOff := newNode(t, func(wire.Message) wire.Message { return &wire.Redirect{Members: []string{leader.addr}} })
	link, answer, err := newFinder(tcp.Dialer{}, []string{cutOff.addr}, quiet).find(bounded(t), new(wire.Resume), defaults)
	must(t, err)
	must(t, link.Close())
	if ended, ok := answer.(*wire.Ended); !ok || ended.Reason != wire.Denied {
		t.Fatalf("got %#v", answer)
	}
}

var denial = &wire.Ended{Reason: wire.Denied}

// Attached nodes with no ClientAddr: a and c both authorize the client, and hold an election.
func TestOneStaleFollowerEndsNoClientDuringAnElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := askThree(t, new(wire.Open), func(addr string, far *actor) {
			far.greet()
			switch {
			case addr == "b":
				far.say(denial)
			case addr == "a" && time.Since(start) > 3*time.Second:
				far.say(welcome())
			default:
				far.say(new(wire.Redirect))
			}
		})
		if err != nil {
			t.Fatalf("after %v: %v", time.Since(start), err)
		}
	})
}

// The leader authorizes the client, and its answer waits behind a slow entry.
func TestStaleFollowersEndNoClientWhoseLeaderIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := askThree(t, new(wire.Open), func(addr string, far *actor) {
			if far.greet(); addr != "a" {
				far.say(denial)
				return
			}
			far.stall(time.Until(start.Add(14 * time.Second)))
			far.say(welcome())
		})
		if err != nil {
			t.Fatalf("after %v: %v", time.Since(start), err)
		}
	})
}

// While a and c are down, b denies twice, seconds apart, and authorizes the client in between.
func TestTwoBlipsAreNoLastingDenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, denials := time.Now(), 0
		_, err := askThree(t, new(wire.Open), func(addr string, far *actor) {
			switch since := time.Since(start); {
			case since > 10*time.Second:
				far.greet()
				far.say(welcome())
			case addr != "b":
			case denials == 0 || (denials == 1 && since > 5*time.Second):
				denials++
				far.greet()
				far.say(denial)
			default:
				far.greet()
				far.say(&wire.Redirect{Members: []string{"a", "b", "c"}})
			}
		})
		if err != nil {
			t.Fatalf("after %v and %d denials: %v", time.Since(start), denials, err)
		}
	})
}

// b names a as the leader once. Seconds later a is back, as a follower with old rules.
func TestDenialOfANodeThatHasBeenDownSinceItLedIsNotFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, told := time.Now(), false
		answer, err := askThree(t, new(wire.Open), func(addr string, far *actor) {
			switch since := time.Since(start); {
			case addr == "b" && !told:
				told = true
				far.greet()
				far.say(&wire.Redirect{Leader: "a", Members: []string{"a", "b", "c"}})
			case addr == "a" && since > 5*time.Second:
				far.greet()
				far.say(denial)
			case addr == "c" && since > 5500*time.Millisecond:
				far.greet()
				far.say(welcome())
			}
		})
		if _, ok := answer.(*wire.Welcome); !ok {
			t.Fatalf("after %v: %#v, %v", time.Since(start), answer, err)
		}
	})
}
