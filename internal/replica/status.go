package replica

import "sync"

// status is what a machine shows of itself. It has a lock of its own, so that a slow
// service holds up nobody who only wants to look.
type status struct {
	failed chan struct{}

	mu       sync.Mutex
	progress Progress
	jumps    uint64 // the restores that progress reflects
	err      error
	final    bool
	moved    chan struct{} // not nil while someone waits for more progress; closed to wake them
}

func (s *status) publish(progress Progress, jumps uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress, s.jumps = progress, jumps
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

// nextProgress is closed by the next publish.
func (s *status) nextProgress() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.moved == nil {
		s.moved = make(chan struct{})
	}
	return s.moved
}

// fail stops the machine for good, and returns err.
func (s *status) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err, s.final = err, true
	close(s.failed)
	return err
}

// pause stops the machine until forgive is called.
func (s *status) pause(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

func (s *status) forgive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.final {
		s.err = nil
	}
}

// Progress describes the state after the last entry. It never waits for the service.
func (s *status) Progress() Progress {
	progress, _ := s.ProgressAndJumps()
	return progress
}

// ProgressAndJumps also says how often a snapshot has replaced the counts. Restores
// would not do for that: it rises before they are replaced.
func (s *status) ProgressAndJumps() (Progress, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress, s.jumps
}

// Failed is closed when the machine has stopped for good.
func (s *status) Failed() <-chan struct{} { return s.failed }

// Err says why the machine has stopped, or is nil.
func (s *status) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
