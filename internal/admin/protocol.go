// Package admin is what an operator sees of a node: its metrics, and both ends of
// the operator's protocol.
//
// A connection carries one
// request, and then answers in JSON until one is final. While a node works it
// sends one each second, so that silence means a node that has frozen.
package admin

import (
	"fmt"
	"time"

	"github.com/raftonce/raftonce/internal/member"
	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	beatInterval = time.Second
	// silence is how long the tool waits for any answer.
	silence = 10 * time.Second
	// maxPage bounds a list in one answer, and maxBody what it shows of an effect
	// or a cursor. Together they keep it under tcp.MaxAnswer.
	maxPage = 1000
	maxBody = 256
	// maxChunk bounds a frame of a backup.
	maxChunk = 256 << 10
)

// What an operator can ask. Any node answers the first two, and the leader the rest.
const (
	opStatus     = "status"
	opSnapshot   = "snapshot"
	opAdd        = "add"
	opRemove     = "remove"
	opTransfer   = "transfer"
	opMend       = "mend"
	opSessions   = "sessions"
	opEnd        = "end"
	opDeleteName = "delete-name"
	opEffects    = "effects"
	opLanes      = "lanes"
	opLane       = "lane"
	opSkip       = "skip"
	opSkipLane   = "skip-lane"
	opResetLink  = "reset-link"
	opBackup     = "backup"
)

// unknownRequest starts the error for any other, in the first release too.
const unknownRequest = "this node does not know the request"

type request struct {
	Op    string `json:"op"`
	ID    string `json:"id,omitempty"` // of a member or an effect
	Addr  string `json:"addr,omitempty"`
	Name  []byte `json:"name,omitempty"` // of a session or a lane; need not be text
	Epoch uint64 `json:"epoch,omitempty"`
	After uint64 `json:"after,omitempty"` // where a list goes on
}

// check refuses what must not reach the log, and gives an address its usual form.
func (r *request) check() (err error) {
	// A longer name would make an entry that no replica can decode.
	if len(r.Name) > wire.MaxLabel {
		return fmt.Errorf("a name has at most %d bytes", wire.MaxLabel)
	}
	if r.Op == opAdd {
		r.Addr, err = tcp.DialAddress(r.Addr)
	}
	return err
}

type answer struct {
	Progress string `json:"progress,omitempty"`
	Chunk    bool   `json:"chunk,omitempty"` // the next frame is raw bytes of a backup

	Final   bool    `json:"final,omitempty"`
	Error   string  `json:"error,omitempty"`
	Outcome outcome `json:"outcome,omitempty"` // with an Error
	// Redirect means that the leader should be asked, at LeaderAddr if that is known.
	Redirect   bool   `json:"redirect,omitempty"`
	LeaderAddr string `json:"leader_addr,omitempty"`

	Status   *Status   `json:"status,omitempty"`
	Snapshot Snapshot  `json:"snapshot,omitzero"`
	Leader   string    `json:"leader,omitempty"` // after a transfer
	Sessions []Session `json:"sessions,omitempty"`
	Effects  []Effect  `json:"effects,omitempty"`
}

// Status is one node's view of itself and its cluster.
type Status struct {
	member.Profile
	Members  []Member `json:"members"`
	NotReady string   `json:"not_ready,omitempty"`
	// Applied is the last entry of ours that the state machine has run.
	Applied       uint64    `json:"applied"`
	Hash          string    `json:"hash"`
	DivergedAt    uint64    `json:"diverged_at,omitempty"`
	AgreedVersion uint64    `json:"agreed_service_version"`
	Clock         time.Time `json:"clock"`
	LogTime       time.Time `json:"log_time,omitzero"`
	SnapshotBytes int64     `json:"snapshot_bytes"`
	Commands      uint64    `json:"commands"`
	Duplicates    uint64    `json:"duplicates,omitempty"`
	Offers        int       `json:"offers"`
	Effects       int       `json:"effects"`
	Tables        []Table   `json:"tables"`
	Lanes         int       `json:"lanes,omitempty"`
	OldestEffect  time.Time `json:"oldest_effect,omitzero"` // when that was emitted

	// The rest comes only from a leader, and not from one of the first release.
	EffectTurn *outbox.Turn        `json:"effect_turn,omitempty"` // of those with no lane
	StuckLanes int                 `json:"stuck_lanes,omitempty"`
	StuckTurn  *outbox.Turn        `json:"stuck_turn,omitempty"` // the oldest of those
	Links      []outbox.LinkStatus `json:"links,omitempty"`
}

// Table is how full one of the library's tables is. Limit is 0 until the first entry.
type Table struct {
	Name  string `json:"name"`
	Used  int    `json:"used"`
	Limit int    `json:"limit"`
}

// Member is a line of raft's configuration.
type Member struct {
	ID    string `json:"id"`
	Addr  string `json:"addr"`
	Voter bool   `json:"voter"`
}

// Snapshot is a node's newest.
type Snapshot struct {
	Node  string `json:"node"`
	Index uint64 `json:"index"`
	Bytes int64  `json:"bytes"`
}

// Session is a live session, or a name whose holder has ended.
type Session struct {
	Epoch       uint64        `json:"epoch"`
	Name        string        `json:"name,omitempty"`
	RawName     []byte        `json:"name_base64,omitempty"` // if Name is not UTF-8, which JSON would spoil
	Live        bool          `json:"live"`
	Cursor      []byte        `json:"cursor,omitempty"` // its start
	CursorBytes int           `json:"cursor_bytes,omitempty"`
	Idle        time.Duration `json:"idle_ns"`
	Last        uint64        `json:"last"`
	Unacked     int           `json:"unacked"`
	Subscribed  bool          `json:"subscribed"`
	Events      int           `json:"events"`
}

// Effect is one that is not known to be done.
type Effect struct {
	ID      string    `json:"id"`
	Number  uint64    `json:"number"`
	Emitted time.Time `json:"emitted"`
	Service int       `json:"service"`
	Body    []byte    `json:"body"` // its start
	Bytes   int       `json:"bytes"`

	// A node of the first release leaves the rest out.
	Age     time.Duration `json:"age_ns,omitempty"`
	Lane    string        `json:"lane,omitempty"`
	RawLane []byte        `json:"lane_base64,omitempty"` // if Lane is not UTF-8
	// These are set for the first of a lane only.
	Waiting   int    `json:"waiting,omitempty"`  // in its lane
	Attempts  int    `json:"attempts,omitempty"` // under this leader
	LastError string `json:"last_error,omitempty"`
}
