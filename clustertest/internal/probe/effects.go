package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/raftonce/raftonce"
)

// effectsFile stands for the world outside the cluster. Appends to it have one
// order, whichever processes make them.
const effectsFile = "effects.txt"

// Handler returns a handler that writes the probe's effects to a file in dir, and
// now and then fails before or after doing so. Other effects go to next, if set.
func Handler(dir string, next raftonce.EffectHandler) raftonce.EffectHandler {
	return func(ctx context.Context, e raftonce.Effect) error {
		notes := decode(e.Body)
		if len(notes) != 1 {
			if next == nil {
				return nil
			}
			return next(ctx, e)
		}
		roll := rand.IntN(200)
		if roll == 0 {
			return errors.New("the kit's effect failed on purpose")
		}
		n := notes[0]
		if n.reports() { // also by attempts that fail
			e.Report(encode(note{Kind: reported, Key: n.Key, N: n.N}))
		}
		f, err := os.OpenFile(filepath.Join(dir, effectsFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if _, err = fmt.Fprintln(f, n.Key, n.N, n.At, e.ID); err == nil && roll == 1 {
			err = errors.New("the answer to the kit's effect was lost on purpose")
		}
		return errors.Join(err, f.Close())
	}
}

// A handling is one time that an effect was carried out.
type handling struct {
	lane uint8
	n    uint64
	id   string
	at   int64 // as in its note
}

// readHandlings returns the whole lines from an offset on, and where they end.
func readHandlings(dir string, from int64) (all []handling, end int64, _ error) {
	f, err := os.Open(filepath.Join(dir, effectsFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, from, nil
	} else if err != nil {
		return nil, from, err
	}
	defer func() { _ = f.Close() }()
	b, err := io.ReadAll(io.NewSectionReader(f, from, math.MaxInt64-from))
	if err != nil {
		return nil, from, err
	}
	b = b[:bytes.LastIndexByte(b, '\n')+1]
	for line := range bytes.Lines(b) {
		var h handling
		if _, err := fmt.Sscan(string(line), &h.lane, &h.n, &h.at, &h.id); err != nil {
			return nil, from, fmt.Errorf("%s has the line %q: %w", effectsFile, line, err)
		}
		all = append(all, h)
	}
	return all, from + int64(len(b)), nil
}
