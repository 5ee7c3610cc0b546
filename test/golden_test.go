package test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/typed"
)

var updateGolden = flag.Bool("update", false, "write the golden files that are missing; those that exist are never overwritten")

// golden returns the path of a file or directory that an earlier release wrote.
// With -update, write makes it for this release's format, unless it exists.
func golden(t *testing.T, format int, name string, write func(t *testing.T, path string)) string {
	t.Helper()
	path := filepath.Join("testdata", "golden", fmt.Sprint("format", format), name)
	_, err := os.Stat(path)
	switch {
	case *updateGolden && err == nil:
		t.Logf("refusing to overwrite %s: later releases must still read it", path)
	case *updateGolden && errors.Is(err, fs.ErrNotExist) && format == wire.Format:
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		write(t, path)
	default:
		must(t, err)
	}
	return path
}

// eachGolden runs read on the golden file of each format there has been.
func eachGolden(t *testing.T, name string, write, read func(t *testing.T, path string)) {
	t.Parallel()
	for format := 1; format <= wire.Format; format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) { read(t, golden(t, format, name, write)) })
	}
}

// The golden files hold the commands and the state of these two services, so
// neither may change.
type (
	goldenBook struct {
		Lines  []string
		Landed bool
	}
	goldenCount struct{ Lines int }
)

var (
	goldenWrite  = typed.NewCommand[string, int]("write")
	goldenEmit   = typed.NewCommand[string, int]("emit")
	goldenBounce = typed.NewCommand[bool, int]("bounce")
	goldenLines  = typed.NewQuery[bool, []string]("lines")
	goldenTotal  = typed.NewQuery[bool, int]("total")
	goldenAlarm  = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

func (b *goldenBook) write(_ *raftonce.Context, line string) (int, error) {
	b.Lines = append(b.Lines, line)
	return len(b.Lines), nil
}

func (b *goldenBook) emit(c *raftonce.Context, what string) (int, error) {
	c.Send(c.Origin().Session, []byte("event "+what))
	c.Effect([]byte("effect " + what))
	return len(b.Lines), goldenWrite.Schedule(c, what, goldenAlarm, "timer "+what)
}

// bounce keeps one offer in the state, until a client has told it to land.
func (b *goldenBook) bounce(c *raftonce.Context, land bool) (int, error) {
	switch {
	case land:
		b.Landed = true
		return 0, nil
	case b.Landed:
		return b.write(c, "offer")
	}
	return 0, goldenBounce.Offer(c, false)
}

func goldenConfig(dir string) raftonce.Config {
	book := typed.NewService(new(goldenBook),
		typed.On(goldenWrite, (*goldenBook).write),
		typed.On(goldenEmit, (*goldenBook).emit),
		typed.On(goldenBounce, (*goldenBook).bounce),
		typed.OnQuery(goldenLines, func(b *goldenBook, _ *raftonce.QueryContext, _ bool) ([]string, error) { return b.Lines, nil }))
	count := typed.NewService(new(goldenCount),
		typed.On(goldenWrite, func(c *goldenCount, _ *raftonce.Context, _ string) (int, error) {
			c.Lines++
			return c.Lines, nil
		}),
		typed.OnQuery(goldenTotal, func(c *goldenCount, _ *raftonce.QueryContext, _ bool) (int, error) { return c.Lines, nil }))
	return raftonce.Config{ID: "n1", Dir: dir, Service: raftonce.Group(book, count), SessionTTL: time.Hour, Logger: quiet}
}

func goldenCommand[C any](t *testing.T, kind typed.Command[C, int], value C, key, cursor string) wire.Command {
	body, err := kind.Encode(value)
	must(t, err)
	return wire.Command{Body: body, Key: []byte(key), Cursor: []byte(cursor)}
}

func batchOf(first uint64, cmds ...wire.Command) *wire.Batch {
	b := &wire.Batch{First: first}
	for _, cmd := range cmds {
		b.Commands.Add(cmd.Encode())
	}
	return b
}

// exchange sends a batch, and returns its replies and so many events.
func exchange(raw *rawClient, b *wire.Batch, events int) (replies, got []string) {
	raw.send(b)
	for len(replies) < b.Commands.Len() || len(got) < events {
		switch m := raw.next().(type) {
		case *wire.Events:
			for _, event := range m.Events {
				got = append(got, string(event))
			}
		default:
			for _, encoded := range as[*wire.Acks](raw.t, m).Replies {
				reply, err := outcomeOf(raw.t, encoded)
				must(raw.t, err)
				replies = append(replies, fmt.Sprintf("%x", reply))
			}
		}
	}
	return replies, got
}

var goldenSession = wire.Session{ID: [16]byte([]byte("a golden session")), Epoch: 1}

// goldenHistory is what the session has sent. The snapshot follows the fourth.
func goldenHistory(t *testing.T) []wire.Command {
	return []wire.Command{
		{Op: wire.Subscribe},
		goldenCommand(t, goldenWrite, "early", "early key", "1"),
		goldenCommand(t, goldenEmit, "early", "", "2"),
		goldenCommand(t, goldenBounce, false, "", "3"),
		goldenCommand(t, goldenWrite, "late", "late key", "4"),
		goldenCommand(t, goldenEmit, "late", "", "5"),
		goldenCommand(t, goldenBounce, true, "", "6"),
	}
}

// startGoldenHistory returns a node whose session is still open, with no reply,
// event or effect collected.
func startGoldenHistory(t *testing.T, dir string) *raftonce.Node {
	node := startAlone(t, goldenConfig(dir))
	raw, verdict := rawGreet(t, node.Addr(), &wire.Open{ID: goldenSession.ID, Name: "writer"})
	as[*wire.Welcome](t, verdict)
	history := goldenHistory(t)
	exchange(raw, batchOf(1, history[:4]...), 1)
	must(t, node.Raft().Snapshot().Error())
	exchange(raw, batchOf(5, history[4:]...), 1)
	harness.WaitFor(t, "the offer to land", func() bool { return node.Status().Offers == 0 })
	return node
}

func wantStrings(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("the %s are %q; want %q", what, got, want)
	}
}

// startOnGolden starts a node on dir, and checks the effects that it finds there.
func startOnGolden(t *testing.T, dir string) *raftonce.Node {
	cfg, effects := goldenConfig(dir), make(chan string, 16)
	cfg.Effects = func(_ context.Context, effect raftonce.Effect) error {
		effects <- string(effect.Body)
		return nil
	}
	node := startAlone(t, cfg)
	wantStrings(t, "effects", []string{harness.Receive(t, "an effect", effects), harness.Receive(t, "an effect", effects)}, "effect early", "effect late")
	return node
}

// wantGoldenState checks the name, the keys, the timers and both services.
func wantGoldenState(t *testing.T, node *raftonce.Node) {
	client := dialAs(t, node, "writer")
	wantCursor(t, client, "6")
	for i, line := range []string{"early", "late"} {
		if position, err := goldenWrite.Submit(bounded(t), client, line, raftonce.WithKey(line+" key")); err != nil || position != i+1 {
			t.Fatalf("the key of %q got the reply %d and the error %v; want %d", line, position, err, i+1)
		}
	}
	setLogTime(t, node, goldenAlarm)
	lines, err := goldenLines.Ask(bounded(t), client, true)
	must(t, err)
	wantStrings(t, "lines", lines, "early", "late", "offer", "timer early", "timer late")
	if total, err := goldenTotal.Ask(bounded(t), client, true); err != nil || total != 4 {
		t.Fatalf("the second service has counted %d writes, with the error %v; want 4", total, err)
	}
	if at := node.Status().DivergedAt; at != 0 {
		t.Fatalf("by entry %d, the running hash differs from that in the log", at)
	}
}

func TestGoldenDataDirectoryIsStillRead(t *testing.T) {
	eachGolden(t, "node", func(t *testing.T, path string) {
		must(t, startGoldenHistory(t, path).Close())
	}, func(t *testing.T, path string) {
		node := startOnGolden(t, copyOfDir(t, path))
		raw, verdict := rawGreet(t, node.Addr(), &wire.Resume{Session: goldenSession, Name: "writer"})
		as[*wire.Welcome](t, verdict)
		retry := batchOf(1, goldenHistory(t)...)
		retry.Events.Subscription = 1
		replies, events := exchange(raw, retry, 2)
		wantStrings(t, "stored replies", replies, "", "01", "01", "00", "02", "02", "00")
		wantStrings(t, "events", events, "event early", "event late")
		wantGoldenState(t, node)
	})
}

func TestGoldenBackupIsStillRestored(t *testing.T) {
	eachGolden(t, "backup", func(t *testing.T, path string) {
		var backup bytes.Buffer
		must(t, startGoldenHistory(t, t.TempDir()).Backup(bounded(t), &backup))
		must(t, os.WriteFile(path, backup.Bytes(), 0o644))
	}, func(t *testing.T, path string) {
		backup, err := os.ReadFile(path)
		must(t, err)
		cfg := goldenConfig(t.TempDir())
		cfg.Addr = listen(t).Addr().String()
		must(t, raftonce.Restore(cfg, bytes.NewReader(backup), nil))
		node := startOnGolden(t, cfg.Dir)
		_, verdict := rawGreet(t, node.Addr(), &wire.Resume{Session: goldenSession, Name: "writer"})
		if reason := as[*wire.Ended](t, verdict).Reason; reason != wire.Restored {
			t.Fatalf("the session has ended as %v", reason)
		}
		wantGoldenState(t, node)
	})
}

// FuzzBackup is here because a golden backup is its best seed.
func FuzzBackup(f *testing.F) {
	sound, err := os.ReadFile(filepath.Join("testdata", "golden", "format1", "backup"))
	must(f, err)
	f.Add(sound)
	f.Add(sound[:len(sound)/2])
	f.Fuzz(func(t *testing.T, backup []byte) {
		if _, err := raftonce.CheckBackup(bytes.NewReader(backup)); err != nil {
			if bytes.Equal(backup, sound) {
				t.Fatal(err)
			}
			return
		}
		for _, damaged := range [][]byte{backup[:len(backup)-1], append(bytes.Clone(backup), 0)} {
			if _, err := raftonce.CheckBackup(bytes.NewReader(damaged)); err == nil {
				t.Fatalf("both %x and %x pass", backup, damaged)
			}
		}
	})
}

func TestGoldenWrappedFSMIsStillRead(t *testing.T) {
	eachGolden(t, "wrapped", func(t *testing.T, path string) {
		c := new(ownCluster)
		leader := c.enabled(t, 1)
		applyKeyed(t, leader.node, "early", "early key")
		must(t, leader.raft.Snapshot().Error())
		applyKeyed(t, leader.node, "late", "late key")
		applyKeyed(t, leader.node, "late", "late key")
		must(t, leader.raft.Apply([]byte("plain"), patience).Error())
		c.stop(leader)
		must(t, os.CopyFS(path, os.DirFS(c.dir)))
	}, func(t *testing.T, path string) {
		c := &ownCluster{t: t, dir: copyOfDir(t, path), wrap: wrapOwn(), members: []*ownMember{{id: "n1"}}}
		defer c.stop(c.members[0])
		must(t, c.start(c.members[0]))
		node := c.elect().node
		for i, cmd := range []string{"early", "late"} {
			if got := applyKeyed(t, node, cmd, cmd+" key"); !got.Replayed || fmt.Sprintf("%s", got.Response) != fmt.Sprint(i+1) {
				t.Fatalf("the key of %q got %+v; want its first result", cmd, got)
			}
		}
		c.wantEverywhere("early", "late", "plain")
	})
}
