// Ingest feeds a file's lines to a cluster through a named session. It kills the
// producer twice on the way, and checks that every line arrived once.
//
// The raftonce code to copy is in producer.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

const (
	patience    = 30 * time.Minute // for the whole run, with a large file
	sampleLines = 30_000
)

const help = `Usage: ingest [-dir directory] [file]

Feeds the lines of a text file, or of a made-up one, to a cluster. The producer is
killed twice, and goes on from its cursor. The exit status is 0 only if every line
arrived once and in order.

`

func main() {
	if child.Is() {
		exit(runProducer(os.Args[1], os.Args[2]))
	}
	dir := flag.String("dir", "", "keep the cluster in this `directory`, so that a later run sends only new lines")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, help)
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() > 1 || flag.NArg() == 1 && flag.Arg(0) == "" {
		fmt.Fprintf(os.Stderr, "ingest: give one file, after any flags, not %q; see -help\n", flag.Args())
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Stdout, flag.Arg(0), *dir)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "ingest:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// run uses a temporary path and dir in place of empty ones.
func run(ctx context.Context, out io.Writer, path, dir string) (err error) {
	tmp, err := os.MkdirTemp("", "ingest-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tmp)) }()
	if dir == "" {
		dir = filepath.Join(tmp, "node")
	}
	if path == "" {
		path = filepath.Join(tmp, "sample.txt")
		if err := os.WriteFile(path, sample(), 0o600); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	return ingest(ctx, out, path, dir)
}

func sample() (text []byte) {
	for n := 1; n <= sampleLines; n++ {
		text = fmt.Appendf(text, "reading %d from sensor %d\n", n, n%7)
	}
	return text
}
