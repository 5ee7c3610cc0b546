package clustertest_test

import (
	"encoding/json"
	"io"
	"maps"
	"strconv"
	"time"

	"github.com/raftonce/raftonce"
)

// set holds words. Its snapshot has them in map order, which is harmless.
type set struct{ words map[string]bool }

func newSet() *set { return &set{map[string]bool{}} }

func (s *set) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) {
	s.words[string(cmd)] = true
	return []byte(strconv.Itoa(len(s.words))), nil
}

func (s *set) Snapshot() (io.WriterTo, error) { return words(maps.Clone(s.words)), nil }

func (s *set) Restore(r io.Reader) error {
	clear(s.words)
	return s.merge(r)
}

func (s *set) merge(r io.Reader) error {
	var all []string
	err := json.NewDecoder(r).Decode(&all)
	for _, word := range all {
		s.words[word] = true
	}
	return err
}

type words map[string]bool

func (w words) unsorted() []byte {
	all := []string{}
	for word := range w {
		all = append(all, word)
	}
	b, _ := json.Marshal(all) // strings always encode
	return b
}

func (w words) WriteTo(to io.Writer) (int64, error) {
	n, err := to.Write(w.unsorted())
	return int64(n), err
}

// mapOrder lets map order show, in its reply to "list" and its offer for "tell".
type mapOrder struct{ *set }

func (s mapOrder) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	switch {
	case c.Origin().Kind != raftonce.FromSession:
		return nil, nil
	case string(cmd) == "list":
		return words(s.words).unsorted(), nil
	case string(cmd) == "tell":
		c.Offer(words(s.words).unsorted())
		return nil, nil
	}
	return s.set.Apply(c, cmd)
}

// wallClock replies to "list" with the time.
type wallClock struct{ *set }

func (s wallClock) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if string(cmd) == "list" {
		return []byte(time.Now().String()), nil
	}
	return s.set.Apply(c, cmd)
}

// forgetful leaves its count out of its snapshot.
type forgetful struct {
	*set
	count int
	quiet bool // the count never shows in a reply
}

func (s *forgetful) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if s.count++; s.quiet {
		return s.set.Apply(c, cmd)
	}
	return []byte(strconv.Itoa(s.count)), nil
}

func countOf(s raftonce.Service) string { return strconv.Itoa(s.(*forgetful).count) }

// sharing gives out its live map as a view.
type sharing struct{ *set }

func (s sharing) Snapshot() (io.WriterTo, error) { return words(s.words), nil }

// merging restores on top of what it has.
type merging struct{ *set }

func (s merging) Restore(r io.Reader) error { return s.merge(r) }

// vain keeps its node's ID in its state, and never shows it.
type vain struct {
	*set
	id string
}

func (s vain) Apply(*raftonce.Context, []byte) ([]byte, error) {
	s.words[s.id] = true
	return nil, nil
}

// fragile panics at "list".
type fragile struct{ *set }

func (s fragile) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if string(cmd) == "list" {
		panic("out of ink")
	}
	return s.set.Apply(c, cmd)
}
