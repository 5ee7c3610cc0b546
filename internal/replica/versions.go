package replica

import (
	"fmt"

	"github.com/raftonce/raftonce/internal/wire"
)

// SetVersion gives the service's version, before the first entry.
func (p *Process) SetVersion(version uint64) { p.version = version }

// Version is what SetVersion was given.
func (p *Process) Version() uint64 { return p.version }

// checkVersions returns an error if this node is older than what the cluster has agreed on, and
// would apply the log differently.
func (p *Process) checkVersions(agreed wire.Versions) error {
	if agreed.Service > p.version {
		return fmt.Errorf("the cluster has moved on to service version %d, and Config.ServiceVersion is %d; a version cannot go down, "+
			"so upgrade this node, whose data is as it was; to undo a release, give the old behaviour a higher version", agreed.Service, p.version)
	}
	return wire.CheckFormat(max(agreed.Format, 1), wire.Format)
}

// checkEntry comes before an entry is applied. A database must not be committed past a switch
// that its release has not made.
func (p *Process) checkEntry(e *wire.Entry) error {
	for _, record := range e.Records {
		if versions, ok := record.(*wire.Versions); ok {
			if err := p.checkVersions(*versions); err != nil {
				return err
			}
		}
	}
	return nil
}

// raise applies a leader's word of what all members run.
func (j *judge) raise(lowest wire.Versions) {
	s := j.state
	before, couldReword := s.Versions, s.allowsRewording()
	s.Versions = wire.Versions{Format: max(before.Format, lowest.Format), Service: max(before.Service, lowest.Service)}
	if s.allowsRewording() && !couldReword {
		// The hash so far has the texts of errors, which a release that replays the log may word differently.
		s.Hash = 0
		s.sizeReplies()
		j.divergence.restart(j.log)
	}
	if s.Versions.Service > before.Service {
		call := j.invoke(Origin{Kind: FromService})
		call.switching = true
		j.runner.versionRaised(call, before.Service)
		call.switching = false
		j.noteUnheard(call, "version switch")
	}
}
