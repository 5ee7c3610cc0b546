package member

import (
	"time"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
)

// joiner takes a node from an empty disk to being a member. One goroutine uses it.
type joiner struct {
	*node
	callers   *callers
	compactor *storage.Compactor
	goal      *raftapi.Position // from askForGoal, or nil
}

// run takes the node through its stages, and returns once it is a member or is stopped.
func (j *joiner) run() (err error) {
	for err == nil && j.ctx.Err() == nil {
		switch j.Self.Identity().Stage {
		case storage.New:
			j.callers.listen()
			err = j.persevere(j.discover)
		case storage.Founding:
			err = j.found()
		case storage.Joining:
			err = j.persevere(j.join)
		case storage.CatchingUp:
			err = j.persevere(j.catchUp)
		case storage.CaughtUp:
			err = j.persevere(j.seekVote)
		default:
			j.hastenElection()
			return nil
		}
	}
	return err
}

// persevere repeats a step until it succeeds, and says now and then what is in
// its way. It fails only if the disk does, or has been replaced.
func (j *joiner) persevere(step func() error) error {
	const complainEvery = 5 * time.Second
	for start, complained := time.Now(), time.Now().Add(time.Second-complainEvery); ; {
		obstacle := step()
		if obstacle == nil || j.Disk.Err() != nil {
			return j.Disk.Err()
		}
		if err := j.admissions.checkOwn(); err != nil {
			return j.Disk.Blame(err)
		}
		j.Self.noteObstacle(obstacle)
		if time.Since(complained) >= complainEvery && j.ctx.Err() == nil {
			complained = time.Now()
			j.Log.Warn("not a member yet", "stage", string(j.Self.Identity().Stage), "because", obstacle.Error())
		}
		if !j.pause(min(max(time.Since(start)/8, 5*time.Millisecond), 500*time.Millisecond)) {
			return nil
		}
	}
}
