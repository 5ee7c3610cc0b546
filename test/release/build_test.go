package release

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

const (
	releasedCommit = "6dd619d"
	// root is the repository, and programDir is relative to it.
	root       = "../.."
	programDir = "test/release/program"
	// buildTimeout allows for an empty build cache.
	buildTimeout = 5 * time.Minute
)

// build is the program and the tool of one tree.
type build struct{ name, dir string }

func (b build) program() string { return filepath.Join(b.dir, "program") }
func (b build) tool() string    { return filepath.Join(b.dir, "raftonce") }

var (
	// scratch holds the released tree and both builds, for all tests.
	scratch           string
	released, current build

	errNoHistory = errors.New("the released commit is not at hand; it takes git, and a clone with its history")
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "raftonce-release"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	released, current = build{"released", filepath.Join(scratch, "released")}, build{"current", filepath.Join(scratch, "current")}
	m.Run()
}

// needBuilds skips the test if there is no released commit to build.
func needBuilds(t *testing.T) {
	t.Helper()
	err := buildBoth()
	if errors.Is(err, errNoHistory) {
		t.Skip(err)
	}
	must(t, err)
}

var buildBoth = sync.OnceValue(func() error {
	ctx, cancel := context.WithTimeout(context.Background(), buildTimeout)
	defer cancel()
	tree := filepath.Join(scratch, "tree")
	if err := extractRelease(ctx, tree); err != nil {
		return err
	}
	return errors.Join(dependOnSources(), released.compile(ctx, tree), current.compile(ctx, root))
})

// extractRelease writes the released commit to tree, with today's program in it.
func extractRelease(ctx context.Context, tree string) error {
	if _, err := output(ctx, root, "git", "cat-file", "-e", releasedCommit+"^{commit}"); err != nil {
		return fmt.Errorf("%w: %w", errNoHistory, err)
	}
	zipped, err := output(ctx, root, "git", "archive", "--format=zip", releasedCommit)
	if err != nil {
		return err
	}
	files, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(tree, files), os.CopyFS(filepath.Join(tree, programDir), os.DirFS(filepath.Join(root, programDir))))
}

func (b build) compile(ctx context.Context, tree string) error {
	_, err := output(ctx, tree, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", b.dir+string(filepath.Separator), "./"+programDir, "./cmd/raftonce")
	return err
}

// dependOnSources lists the repository's directories. The go command reuses a test's
// result while the files that it opened are unchanged, and cannot see what its children open.
func dependOnSources() error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
}

// output runs a command in dir. An error has all that it printed.
func output(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	// The tool's variables could name a real cluster's certificates, and a workspace has no released tree.
	cmd.Env = append(os.Environ(), "RAFTONCE_ADDR=", "RAFTONCE_TLS_CA=", "RAFTONCE_TLS_CERT=", "RAFTONCE_TLS_KEY=", "GOWORK=off")
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s%s", name, args, err, stdout, &stderr)
	}
	return stdout, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
