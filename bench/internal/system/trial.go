package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
)

// Trial is one run of one system.
type Trial struct {
	System   Name
	InFlight int
	Span     load.Span
	Profiles Profiles
	Dir      string // under which the replicas keep their files, for a while
}

// Run runs the trial in a new process, which inherits no heap and no goroutines.
func (t Trial) Run(ctx context.Context) (_ load.Sample, err error) {
	if t.Dir, err = os.MkdirTemp(t.Dir, "trial"); err != nil {
		return load.Sample{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.Dir)) }()
	process, err := child.Start()
	if err != nil {
		return load.Sample{}, err
	}
	defer process.Kill()
	// The child gives up first, because it can say why.
	ctx, cancel := context.WithTimeout(ctx, t.limit()+await.Patience)
	defer cancel()
	return child.Call[load.Sample](ctx, process, "Runner.Run", t)
}

func (t Trial) limit() time.Duration { return t.Span.Warmup + t.Span.Measured + 2*await.Patience }

// Runner is the child's side of [Trial.Run].
type Runner struct{}

// Run fails unless as many commands applied as were acked.
func (Runner) Run(t Trial, sample *load.Sample) error {
	ctx, cancel := context.WithTimeout(context.Background(), t.limit())
	defer cancel()
	system, err := starters[t.System](ctx, t.Dir, t.InFlight)
	if err != nil {
		return fmt.Errorf("starting: %w", err)
	}
	loop := load.Start(ctx, system.callers, load.Command(load.CommandSize))
	if _, err := loop.Measure(t.Span.Warmup); err != nil {
		return err
	}
	err = t.Profiles.around(func() (err error) {
		*sample, err = loop.Measure(t.Span.Measured)
		return err
	})
	if err != nil {
		return err
	}
	acked, err := loop.Stop()
	if err != nil {
		return err
	}
	return counter.Check(ctx, acked, system.applied)
}
