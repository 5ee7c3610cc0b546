package fsm_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/fsm"
)

func TestEachServiceOfAGroupSeesEveryCommandInOrderAndUnchanged(t *testing.T) {
	var got []string
	member := func(name string) *stub {
		return &stub{apply: func(_ *fsm.Context, cmd []byte) ([]byte, error) {
			got = append(got, name+string(cmd))
			clear(cmd)
			return nil, errors.New(name)
		}}
	}
	m := start(t, fsm.Group(member("a"), fsm.Group(member("b"), member("c"))))
	for _, cmd := range []string{"1", "2"} {
		if _, err := m.submit(cmd); err == nil || err.Error() != "a" {
			t.Errorf("command %s got %v; want the first service's error", cmd, err)
		}
	}
	if want := []string{"a1", "b1", "c1", "a2", "b2", "c2"}; !slices.Equal(got, want) {
		t.Errorf("ran %q; want %q", got, want)
	}
}

func TestAGroupsResultIsTheFirstThatSaysAnything(t *testing.T) {
	returning := func(reply string, err error) fsm.Service {
		return &stub{apply: func(*fsm.Context, []byte) ([]byte, error) { return []byte(reply), err }}
	}
	silent, yes, also, no := returning("", nil), returning("yes", nil), returning("also", nil), returning("", errors.New("no"))
	unknown := returning("ignored", fsm.ErrUnknownCommand)
	wrapped := returning("", fmt.Errorf("type 7: %w", fsm.ErrUnknownCommand))
	for name, c := range map[string]struct {
		group      fsm.Service
		reply, err string
	}{
		"two replies":             {group: fsm.Group(silent, yes, also), reply: "yes"},
		"a reply, then an error":  {group: fsm.Group(yes, no), reply: "yes"},
		"an error, then a reply":  {group: fsm.Group(silent, no, yes), err: "no"},
		"unknown to some":         {group: fsm.Group(unknown, wrapped, yes, unknown), reply: "yes"},
		"known to one that fails": {group: fsm.Group(unknown, no), err: "no"},
		"known to a silent one":   {group: fsm.Group(unknown, silent, unknown)},
		"unknown to all":          {group: fsm.Group(unknown, unknown), err: fsm.ErrUnknownCommand.Error()},
	} {
		reply, err := start(t, c.group).submit("a")
		if reply != c.reply || (err == nil) != (c.err == "") || (err != nil && err.Error() != c.err) {
			t.Errorf("%s: got %q, %v; want %q, %q", name, reply, err, c.reply, c.err)
		}
	}
}

func TestEachServiceOfAGroupIsRestoredFromItsOwnBytes(t *testing.T) {
	from := []*stub{{state: "first"}, {state: ""}, {state: strings.Repeat("long", 50_000)}, {state: "last"}}
	to := []*stub{{state: "old"}, {state: "old"}, {state: "old"}, {state: "old"}}
	if err := start(t, groupOf(to)).Restore(start(t, groupOf(from)).save()); err != nil {
		t.Fatal(err)
	}
	for i := range from {
		if to[i].state != from[i].state || from[i].openViews != 0 {
			t.Errorf("service %d got %.20q for %.20q, and has %d views open", i, to[i].state, from[i].state, from[i].openViews)
		}
	}
}

func groupOf(stubs []*stub) fsm.Service {
	var services []fsm.Service
	for _, s := range stubs {
		services = append(services, s)
	}
	return fsm.Group(services...)
}

func TestASnapshotOfAGroupOfAnotherSizeIsRefused(t *testing.T) {
	for _, stubs := range [][]*stub{{{}}, {{}, {}, {}}} {
		err := start(t, groupOf(stubs)).Restore(start(t, fsm.Group(&stub{}, &stub{})).save())
		if want := fmt.Sprint("2 services, and this group has ", len(stubs)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestAGroupClosesViewsThatItNeverWrites(t *testing.T) {
	first, second := &stub{}, &stub{}
	m := start(t, fsm.Group(first, second))
	snapshot, err := m.Snapshot()
	if err != nil || first.openViews != 1 || second.openViews != 1 {
		t.Fatalf("%d and %d views are open, with %v", first.openViews, second.openViews, err)
	}
	snapshot.Release()

	second.snapshotErr = errors.New("busy")
	if _, err := m.Snapshot(); !errors.Is(err, second.snapshotErr) || !strings.Contains(err.Error(), "service 1") {
		t.Errorf("got %v", err)
	}
	if first.openViews != 0 || second.openViews != 0 {
		t.Errorf("%d and %d views are still open", first.openViews, second.openViews)
	}
}

func TestGroupPanicsAtOnceOnServicesThatItCannotRun(t *testing.T) {
	for want, services := range map[string][]fsm.Service{
		"service 1 is nil": {&stub{}, nil},
		"256 services":     slices.Repeat([]fsm.Service{fsm.Group(&stub{}, &stub{})}, 128),
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %s", got)
				}
			}()
			fsm.Group(services...)
		})
	}
}

func TestServicesOfAGroupMayShareAReplyBuffer(t *testing.T) {
	buffer := make([]byte, 0, 16)
	replying := func(reply string) fsm.Service {
		return &stub{apply: func(*fsm.Context, []byte) ([]byte, error) { return append(buffer, reply...), nil }}
	}
	if got := start(t, fsm.Group(replying("first"), replying("later"))).mustSubmit("a"); got != "first" {
		t.Errorf("the reply is %q", got)
	}
}
