// Command bench measures raftonce against its peers and its targets, and prints
// Markdown. It fails if a run goes wrong, but not if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/cluster"
	"github.com/raftonce/raftonce/bench/internal/effects"
	"github.com/raftonce/raftonce/bench/internal/large"
	"github.com/raftonce/raftonce/bench/internal/serving"
	"github.com/raftonce/raftonce/bench/internal/system"
)

const commandNames = "compare, latency, failover, crowd, idle, endurance, snapshot, typed, disk, effects and serve"

// A command is one kind of measurement.
type command interface {
	declare(flags *flag.FlagSet)
	run(ctx context.Context, e env) error
}

// env is what every command runs with.
type env struct {
	out      io.Writer // for the tables
	progress io.Writer
	dir      string // removed afterwards
}

func (e env) logf(format string, args ...any) { fmt.Fprintf(e.progress, format+"\n", args...) }

func main() {
	serveIfChild()
	ctx, stop := untilInterrupted()
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// untilInterrupted ignores SIGPIPE, so that a closed output leaves nothing behind. It must
// not end the run: a client's write to a leader that was killed raises it too.
func untilInterrupted() (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func serveIfChild() {
	child.ServeIfChild(system.Runner{}, new(cluster.Node), new(cluster.Crowd), effects.Trials{}, new(effects.Host), large.Snapshots{}, serving.Servers{})
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	name := "compare"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		name, args = args[0], args[1:]
	}
	cmd, ok := map[string]command{
		"compare":   new(compare),
		"latency":   new(latency),
		"failover":  new(failover),
		"crowd":     new(crowd),
		"idle":      new(idle),
		"endurance": new(endurance),
		"snapshot":  new(snapshot),
		"typed":     new(typedState),
		"disk":      new(disk),
		"effects":   new(outbox),
		"serve":     new(serve),
	}[name]
	if !ok {
		return fmt.Errorf("no command %q; there are %s", name, commandNames)
	}
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(progress)
	flags.Usage = func() {
		fmt.Fprintf(progress, "Usage: bench [command] [flags]\nThe commands are %s. Flags of %s:\n", commandNames, name)
		flags.PrintDefaults()
	}
	parent := flags.String("dir", os.TempDir(), "where the replicas keep their files; it should be on a real disk")
	cmd.declare(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected %q; the command comes before the flags", flags.Arg(0))
	}

	dir, err := os.MkdirTemp(*parent, "raftonce-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	fmt.Fprintf(out, "`bench %s` with %s on %s/%s, %d cores.\n",
		strings.Join(append([]string{name}, args...), " "), runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	return cmd.run(ctx, env{out, progress, dir})
}
