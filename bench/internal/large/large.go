// Package large measures the snapshots of a typed service with a large state.
package large

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// accountBytes is about what one account takes in a snapshot.
const accountBytes = 256

type (
	bank    struct{ Accounts map[string]account }
	account struct {
		Owner   string
		Balance int
		Opened  time.Time
		Notes   []byte
	}
)

// clonedBank counts what its Clone allocates, which is the user's own.
type clonedBank struct {
	Accounts map[string]account
	cost     *uint64 `codec:"-"`
}

func (b *clonedBank) Clone() *clonedBank {
	before := allocated()
	defer func() { *b.cost = allocated() - before }()
	return &clonedBank{Accounts: maps.Clone(b.Accounts)}
}

// Snapshots serves a child process.
type Snapshots struct{}

// Trial is a state of about so many bytes, and a file for its snapshot.
type Trial struct {
	Bytes int
	File  string
}

// Write is what taking a snapshot has cost.
type Write struct {
	Allocated float64 // in times its size
	Took      time.Duration
}

// Result is that of a Trial.
type Result struct {
	Bytes         int64
	Plain, Cloned Write
	Restore       time.Duration
	Peak          float64 // of the heap during the restore, in times the live state
}

// Measure writes a snapshot without Clone and with it, and then restores one over the state.
func (Snapshots) Measure(t Trial, r *Result) (err error) {
	n := t.Bytes / accountBytes
	state := &bank{Accounts: map[string]account{}}
	service := typed.NewService(state)
	for i := range n {
		state.Accounts[fmt.Sprintf("account-%09d", i)] = account{fmt.Sprint("owner ", i), i, time.Unix(int64(i), 0), make([]byte, 180)}
	}
	if r.Plain, err = write(service, t.File, new(uint64), &r.Bytes); err != nil {
		return err
	}
	cloned := &clonedBank{cost: new(uint64)}
	withClone := typed.NewService(cloned)
	cloned.Accounts = state.Accounts
	if r.Cloned, err = write(withClone, t.File, cloned.cost, &r.Bytes); err != nil {
		return err
	}
	cloned.Accounts = nil
	if err := restore(service, t.File, r); err != nil {
		return err
	}
	if len(state.Accounts) != n {
		return fmt.Errorf("%d of %d accounts have come back", len(state.Accounts), n)
	}
	return nil
}

func write(service raftonce.Service, name string, excused *uint64, size *int64) (w Write, _ error) {
	file, err := os.Create(name)
	if err != nil {
		return w, err
	}
	runtime.GC()
	before, start := allocated(), time.Now()
	var view io.WriterTo
	if view, err = service.Snapshot(); err == nil {
		*size, err = view.WriteTo(file)
	}
	w = Write{Took: time.Since(start), Allocated: float64(allocated()-before-*excused) / float64(*size)}
	return w, errors.Join(err, file.Close())
}

func restore(service raftonce.Service, name string, r *Result) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	runtime.GC()
	var (
		peak     uint64
		watching sync.WaitGroup
	)
	done := make(chan struct{})
	watching.Go(func() {
		for tick := time.Tick(time.Millisecond); ; {
			select {
			case <-tick:
				peak = max(peak, heap())
			case <-done:
				peak = max(peak, heap())
				return
			}
		}
	})
	start := time.Now()
	err = service.Restore(bufio.NewReader(file))
	r.Restore = time.Since(start)
	close(done)
	watching.Wait()
	runtime.GC()
	r.Peak = float64(peak) / float64(heap())
	runtime.KeepAlive(service)
	return errors.Join(err, file.Close())
}

func allocated() uint64 { return read("/gc/heap/allocs:bytes") }

// heap includes garbage that has not been collected.
func heap() uint64 { return read("/memory/classes/heap/objects:bytes") }

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
