package backup

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

var source = header{Cluster: uuid.UUID{1}, Ancestors: []uuid.UUID{{2}}, Index: 9, Term: 3, Time: time.Unix(100, 0).UTC()}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample returns a backup with one session, and 5 bytes of a service's.
func sample(t *testing.T) []byte {
	var snapshot, backup bytes.Buffer
	items := wire.NewItemWriter(&snapshot)
	items.Put(&wire.Head{Index: source.Index, LastEpoch: 1, Commands: 7})
	items.Put(&wire.SessionItem{Session: wire.Session{Epoch: 1}})
	must(t, items.Close())
	must(t, wire.WriteSection(&snapshot, strings.NewReader("state")))
	must(t, write(&backup, source, &snapshot))
	return backup.Bytes()
}

func newTarget(t *testing.T) Target {
	return Target{ID: "a", Addr: "127.0.0.1:1", Dir: filepath.Join(t.TempDir(), "a"), Log: slog.New(slog.DiscardHandler)}
}

func agree[T any](T) error { return nil }

func identityIn(t *testing.T, target Target) storage.Identity {
	disk, err := target.open()
	must(t, err)
	identity, err := disk.Identify(target.ID)
	must(t, errors.Join(err, disk.Close()))
	return identity
}

func TestCheckSaysWhatABackupHoldsAndFindsAnyDamage(t *testing.T) {
	sound := sample(t)
	got, err := Check(bytes.NewReader(sound))
	want := Summary{Cluster: source.Cluster.String(), Index: 9, Time: source.Time, ServiceBytes: 5, Commands: 7, Sessions: 1}
	if err != nil || got != want {
		t.Fatalf("got %+v and the error %v; want %+v", got, err, want)
	}
	for i := range sound {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 1
		for damage, backup := range map[string][]byte{"a flipped bit": flipped, "its end": sound[:i], "a byte too many": slices.Insert(bytes.Clone(sound), i+1, 0)} {
			if _, err := Check(bytes.NewReader(backup)); err == nil {
				t.Errorf("a backup passes with %s at byte %d", damage, i)
			}
		}
	}
}

func TestRestoreThatFailsOrIsCalledOffLeavesNoDirectory(t *testing.T) {
	sound, calledOff := sample(t), errors.New("no")
	target := newTarget(t)
	if err := Restore(target, bytes.NewReader(sound[:len(sound)-1]), agree); !errors.Is(err, wire.ErrMalformed) || !missing(target.Dir) {
		t.Errorf("a backup that is cut off gave the error %v, or left a directory", err)
	}
	if err := Restore(target, bytes.NewReader(sound), func(Summary) error { return calledOff }); !errors.Is(err, calledOff) || !missing(target.Dir) {
		t.Errorf("calling it off gave the error %v, or left a directory", err)
	}
}

func TestRestoreAndRecoverEachMakeANewClusterThatKnowsItsAncestors(t *testing.T) {
	target := newTarget(t)
	must(t, Restore(target, bytes.NewReader(sample(t)), agree))
	restored := identityIn(t, target)
	if want := []uuid.UUID{{1}, {2}}; restored.Cluster == source.Cluster || !slices.Equal(restored.Ancestors, want) {
		t.Fatalf("the restored lineage is %+v", restored.Lineage)
	}
	if err := Restore(target, bytes.NewReader(sample(t)), agree); err == nil || identityIn(t, target).Cluster != restored.Cluster {
		t.Fatalf("a second restore gave the error %v, or overwrote the first", err)
	}

	must(t, Recover(target, func(plan Recovery) error {
		if plan.Term != source.Term || plan.Index != source.Index {
			t.Errorf("the plan is %+v", plan)
		}
		return nil
	}))
	if got, want := identityIn(t, target).Ancestors, []uuid.UUID{restored.Cluster, {1}, {2}}; !slices.Equal(got, want) {
		t.Errorf("the recovered cluster's ancestors are %v; want %v", got, want)
	}
}
