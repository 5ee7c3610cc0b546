package dedup

import "strconv"

// Verdict is what Do has made of a command. The zero value is none of them.
type Verdict uint8

const (
	// Ran means that the command was new, and Do has called its function.
	Ran Verdict = iota + 1
	// Duplicate means that it had run before. Do returns the first reply.
	Duplicate
	// Stale means that it had run before, and its reply is gone, being at or below the client's floor.
	Stale
	// Gap means that it has not run, because a lower number has not.
	Gap
	// Full means that it has not run, because there is no room for its reply.
	Full
	// Reused means that it has not run, because its key belongs to another command.
	Reused
)

func (v Verdict) String() string {
	if v < Ran || v > Reused {
		return "Verdict(" + strconv.Itoa(int(v)) + ")"
	}
	return [...]string{"ran", "duplicate", "stale", "gap", "full", "reused"}[v-Ran]
}

// Bound limits the replies that a [Window] or [Keys] holds; each key has one. Set both fields: at 0,
// nothing fits. The size of a reply is known only after its command has run, so Bytes can
// be passed by one reply.
type Bound struct {
	Replies int
	Bytes   int
}

func (b Bound) hasRoom(replies, bytes int) bool { return replies < b.Replies && bytes < b.Bytes }

// Size says what a reply counts for in [Bound].Bytes. With none, that is its length. Sizes decide verdicts, so
// use one if replicas may store replies of different lengths, as when a release rewords an error.
type Size func(reply []byte) int

func (s Size) of(reply []byte) int {
	if s == nil {
		return len(reply)
	}
	return s(reply)
}
