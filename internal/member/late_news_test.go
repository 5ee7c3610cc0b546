package member

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"testing/synctest"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestDiskIsRefusedIfItsSuccessorIsHeardOfWhileThisNodeLooksForATwin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOthers(t, storage.Member)
		o.unique = make(chan struct{})
		n := &node{Config: o.cfg, Self: o.self, Roster: o.roster, ctx: t.Context(), others: o, admissions: o.admissions}
		m, earlier := &Member{node: n, callers: &callers{node: n}}, helloOf("b", "b:1", 0)
		earlier.Purpose = wire.ForRaft
		verdict := make(chan error)
		go func() {
			_, err := m.Greet(nil, earlier)
			verdict <- err
		}()
		synctest.Wait()
		if err := o.admissions.note(map[string]uint64{"b": 40}); err != nil {
			t.Error(err)
		}
		close(o.unique)
		if <-verdict == nil {
			t.Error("its connection goes to raft")
		}
	})
}

func TestDiskIsRefusedIfItsSuccessorIsMetWhileItsMoveIsChecked(t *testing.T) {
	o := newOthers(t, storage.Member)
	o.cfg.Dialer.Connect = func(context.Context, string) (net.Conn, error) {
		wantMeeting(t, o, helloOf("b", "b:1", 40), "")
		return nil, errors.New("no answer")
	}
	wantMeeting(t, o, helloOf("b", "b:2", 0), "has taken the ID")
	if b, _ := o.roster.find("b"); o.roster.Address(b) != "b:1" {
		t.Errorf("b is now looked for at %q", o.roster.Address(b))
	}
}

// The configuration of a follower that is behind lacks the latest member.
func TestNewsThatIsAcknowledgedIsStoredHoweverManyNodesHaveComeAndGone(t *testing.T) {
	o, past := newOthers(t, storage.Member), map[string]uint64{}
	for i := range maxHeard {
		past[fmt.Sprint("gone", i)] = uint64(i + 1)
	}
	if err := errors.Join(o.admissions.note(past), o.admissions.note(map[string]uint64{"d": 5000})); err != nil {
		t.Fatal(err)
	}
	if stored, err := o.cfg.Disk.LoadIdentity(); err != nil || stored.Successors["d"] != 5000 {
		t.Errorf("the disk has %v, and the error %v", stored.Successors, err)
	}
}

func TestAnswerThatArrivesAfterNewsOfASuccessorIsNotRead(t *testing.T) {
	for _, replaced := range []string{"a", "b"} { // this node, and the other
		synctest.Test(t, func(t *testing.T) {
			o := newOthers(t, storage.Member)
			near, far := net.Pipe()
			link := admitted{near, o.admissions, helloOf("b", "b:1", 0)}
			read := make(chan error)
			go func() {
				_, err := link.Read(make([]byte, 1))
				read <- err
			}()
			synctest.Wait()
			if err := o.admissions.note(map[string]uint64{replaced: 40}); err != nil {
				t.Error(err)
			}
			_, _ = far.Write([]byte{1})
			_ = far.Close()
			_, written := link.Write([]byte{1})
			for _, err := range []error{<-read, written} {
				if want := replacedError(replaced).Error(); fmt.Sprint(err) != want {
					t.Errorf("got the error %v; want %q", err, want)
				}
			}
		})
	}
}
