package admin

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/member"
	"github.com/raftonce/raftonce/internal/tcp"
)

// maxOperators bounds the requests that a node works on at once.
const maxOperators = 32

// Server answers operators for one node. It is safe for concurrent use.
type Server struct {
	member *member.Member
	leader *leader.Server
	ready  func() error
	log    *slog.Logger
	slots  chan struct{}
}

// NewServer returns the server of a node. ready is the node's readiness probe.
func NewServer(m *member.Member, l *leader.Server, ready func() error, log *slog.Logger) *Server {
	return &Server{member: m, leader: l, ready: ready, log: log, slots: make(chan struct{}, maxOperators)}
}

// Serve answers the request on link, and closes it. The work stops if link closes first.
// Anyone but an operator may ask only for the status.
func (s *Server) Serve(link *tcp.Conn, operator bool) {
	req, err := tcp.AcceptRequest[request](link)
	if err != nil || (!operator && req.Op != opStatus) || link.SetReadDeadline(time.Time{}) != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	out := &line{link: link}
	var running sync.WaitGroup
	running.Go(func() {
		_, _ = link.Read(make([]byte, 1)) // nothing more is sent, so this is the hang-up
		cancel()
	})
	running.Go(func() { out.beat(ctx) })

	a, err := s.admit(ctx, req, out)
	if a.Final = true; err != nil {
		a.fail(req.Op, err)
	}
	if a.Redirect {
		a.LeaderAddr = s.member.Profile().LeaderAddr
	}
	if turnedAway := a.Redirect && a.Outcome == notDone; !turnedAway && !slices.Contains([]string{opStatus, opSessions, opEffects, opLanes, opLane}, req.Op) {
		s.log.Info("an operator's request", "op", req.Op, "id", req.ID, "name", string(req.Name), "epoch", req.Epoch,
			"from", link.Remote(), "error", err)
	}
	_ = out.send(a, nil) // if the operator has gone, there is nobody to tell
	_ = link.Close()
	running.Wait()
}

func (s *Server) admit(ctx context.Context, req request, out *line) (answer, error) {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
		return s.obey(ctx, req, out)
	default:
		return answer{}, errors.New("too many operators' requests are under way; try again when some have ended")
	}
}

// line is the way back to an operator. As a writer it carries a backup.
type line struct {
	mu       sync.Mutex
	link     *tcp.Conn
	progress string
}

func (l *line) send(a answer, chunk []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !a.Final && !a.Chunk {
		a.Progress = l.progress
	}
	if err := tcp.SendJSON(l.link, a); err != nil || !a.Chunk {
		return err
	}
	return l.link.WriteFrames(tcp.AppendFrame(nil, func(b []byte) []byte { return append(b, chunk...) }))
}

// note sets what the next beats say.
func (l *line) note(progress string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.progress = progress
}

func (l *line) beat(ctx context.Context) {
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = l.send(answer{}, nil) // a broken link ends ctx
		case <-ctx.Done():
			return
		}
	}
}

func (l *line) Write(p []byte) (written int, err error) {
	l.note("")
	for chunk := range slices.Chunk(p, maxChunk) {
		if err := l.send(answer{Chunk: true}, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
