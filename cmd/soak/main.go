// Soak runs clustertest's random schedule of faults for a long time, on the
// built-in service, and exits with status 1 at the first violation.
//
//	go run ./cmd/soak -time 20m [-processes]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/raftonce/raftonce/clustertest"
)

// nodeVariable is set for the copies of this program that are nodes.
const nodeVariable = "RAFTONCE_SOAK_NODE"

func main() {
	if os.Getenv(nodeVariable) != "" {
		os.Exit(exit(os.Stderr, clustertest.ServeNode(clustertest.Config{})))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt does not wait for the checks
	os.Exit(soak(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func exit(stderr io.Writer, err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, err)
	return 1
}

func printCounts(w io.Writer, label string, counts map[string]int) {
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%8d %s: %s\n", counts[kind], label, kind)
	}
}

// soak returns the exit status.
func soak(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var (
		cfg   clustertest.Config
		s     clustertest.Schedule
		flags = flag.NewFlagSet("soak", flag.ContinueOnError)
	)
	flags.SetOutput(stderr)
	flags.DurationVar(&s.Duration, "time", time.Minute, "how long to run")
	flags.Uint64Var(&s.Seed, "seed", 0, "picks the faults and the commands (default: random)")
	flags.IntVar(&s.Rate, "rate", 2000, "commands a second")
	flags.IntVar(&cfg.Nodes, "nodes", 3, "size of the cluster")
	processes := flags.Bool("processes", false, "give each node a process, and use SIGKILL and SIGSTOP")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() > 0:
		fmt.Fprintf(stderr, "soak takes only flags, and got %q; see -help\n", flags.Args())
		return 2
	case s.Duration <= 0 || s.Rate <= 0 || cfg.Nodes <= 0:
		fmt.Fprintln(stderr, "-time, -rate and -nodes must be above 0")
		return 2
	}

	if *processes {
		self, err := os.Executable()
		if err != nil {
			return exit(stderr, err)
		}
		s.Process = func() *exec.Cmd {
			cmd := exec.Command(self)
			cmd.Env = append(os.Environ(), nodeVariable+"=1")
			return cmd
		}
	}
	s.Progress = func(r clustertest.Report) { fmt.Fprintln(stderr, r) }
	report, err := clustertest.Run(ctx, cfg, s)
	printCounts(stdout, "fault", report.Faults)
	printCounts(stdout, "checked", report.Checked)
	if report.Elapsed > 0 {
		fmt.Fprintln(stdout, report)
	}
	return exit(stderr, err)
}
