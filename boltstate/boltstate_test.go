package boltstate_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/clustertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantMention(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v; want it to mention %q", err, part)
	}
}

func describe(s raftonce.Service) (all string) {
	if tx, err := s.(*boltstate.State).Tx(); err == nil && tx.Bucket([]byte("pages")) != nil {
		_ = tx.Bucket([]byte("pages")).ForEach(func(page, visits []byte) error {
			all += fmt.Sprintf("%s=%x ", page, visits)
			return nil
		})
	}
	return all
}

var visits = clustertest.Config{Durable: func(dir string) (raftonce.Service, error) { return openVisits(dir) }, State: describe}

func randomVisit(r *rand.Rand) []byte {
	cmd, _ := visit.Encode(fmt.Sprint("/page", r.IntN(20)))
	return cmd
}

func TestServicePassesTheKitsCheck(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 1))
	must(t, clustertest.CheckService(visits, randomVisit(r), randomVisit(r)))
}

func TestServiceKeepsEveryPromiseUnderRandomFaults(t *testing.T) {
	t.Parallel()
	report, err := clustertest.Run(context.Background(), visits, clustertest.Schedule{Duration: 3 * time.Second, Rate: 300, Command: randomVisit})
	if must(t, err); report.Commands == 0 {
		t.Errorf("nothing has run: %v", report)
	}
}

func TestSimulateRunsTheServiceOnItsRealFile(t *testing.T) {
	if report := clustertest.Simulate(t, visits, clustertest.Schedule{Duration: time.Second, Command: randomVisit}); report.Commands == 0 {
		t.Errorf("nothing has run: %v", report)
	}
}

// filled returns a state with one committed row.
func filled(t *testing.T, dir, value string) *boltstate.State {
	s, err := openVisits(dir)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	must(t, s.PutRow([]byte("row"), bytes.Repeat([]byte(value), 20_000)))
	must(t, s.Commit())
	return s
}

func wantRow(t *testing.T, s *boltstate.State, value string) {
	t.Helper()
	if row, err := s.GetRow([]byte("row")); err != nil || !bytes.Equal(row, bytes.Repeat([]byte(value), 20_000)) {
		t.Fatalf("the row starts with %.5q, and the error is %v; want %q", row, err, value)
	}
}

func TestViewKeepsItsMomentAndHoldsUpNoCommitThoughTheFileGrows(t *testing.T) {
	s := filled(t, t.TempDir(), "a")
	view, err := s.Snapshot()
	must(t, err)
	must(t, s.PutRow([]byte("row"), make([]byte, 8<<20)))
	if runtime.GOOS != "windows" {
		must(t, s.Commit())
	}
	var snapshot bytes.Buffer
	_, err = view.WriteTo(&snapshot)
	must(t, errors.Join(err, view.(io.Closer).Close()))
	must(t, s.Restore(&snapshot))
	wantRow(t, s, "a")
}

func TestRestoreThatFailsLeavesTheOldDatabaseAndNoOtherFile(t *testing.T) {
	other, dir := t.TempDir(), t.TempDir()
	filled(t, other, "b")
	whole, err := os.ReadFile(filepath.Join(other, "state.db"))
	must(t, err)
	s := filled(t, dir, "a")
	for why, snapshot := range map[string]io.Reader{
		iotest.ErrTimeout.Error(): io.MultiReader(bytes.NewReader(whole[:20_000]), iotest.ErrReader(iotest.ErrTimeout)),
		"corrupt":                 bytes.NewReader(whole[:20_000]),
		"Importer":                strings.NewReader("the snapshot of a service in memory"),
	} {
		wantMention(t, s.Restore(snapshot), why)
		wantRow(t, s, "a")
		if files, _ := os.ReadDir(dir); len(files) != 1 {
			t.Errorf("%s: the directory has %v", why, files)
		}
	}
}

func TestFileThatIsInUseCutShortOrNoDatabaseIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	path, s := filepath.Join(dir, "state.db"), filled(t, dir, "a")
	_, err := openVisits(dir)
	wantMention(t, err, "in use")
	must(t, s.Close())
	whole, err := os.ReadFile(path)
	must(t, err)
	for _, content := range [][]byte{whole[:3*os.Getpagesize()], whole[:100], bytes.Repeat([]byte("text "), 10_000)} {
		must(t, os.WriteFile(path, content, 0o600))
		_, err := openVisits(dir)
		wantMention(t, err, "corrupt")
		wantMention(t, err, "state.db")
	}
}

// hasty ends its transaction by itself.
type hasty struct{}

func (hasty) Apply(tx *bbolt.Tx, _ *raftonce.Context, _ []byte) ([]byte, error) {
	return nil, tx.Rollback()
}

func TestServiceThatEndsItsTransactionStopsTheNode(t *testing.T) {
	s, err := boltstate.Open(filepath.Join(t.TempDir(), "state.db"), hasty{})
	must(t, err)
	_, err = clustertest.NewDriver(s, time.Now()).Submit(nil)
	wantMention(t, err, "has ended its transaction")
	must(t, s.Close())
}
