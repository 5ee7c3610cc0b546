package client

import (
	"context"

	"github.com/raftonce/raftonce/internal/frame"
	"github.com/raftonce/raftonce/internal/wire"
)

func (v *conversation) write(ctx context.Context) error {
	var (
		batch  wire.Batch
		frames []byte
	)
	if v.link.confirms {
		frames = frame.Append(frames, &wire.Confirm{Epoch: v.grant.Load().Epoch})
	}
	for {
		frames = v.nextFrames(frames, &batch)
		if len(frames) > 0 {
			if err := v.link.WriteFrames(frames); err != nil {
				return err
			}
			frames = frames[:0]
			continue
		}
		if cap(frames) > 2*wire.FrameTarget {
			batch, frames = wire.Batch{}, nil
		}
		select {
		case <-v.wake:
		case <-ctx.Done():
			return nil
		}
	}
}

// nextFrames appends what there is to send. batch is scratch space.
func (v *conversation) nextFrames(frames []byte, batch *wire.Batch) []byte {
	hold := v.waking.Load() > 0 // see wakeCallers; a ping must not wait for them
	grant := v.grant.Load()
	v.mu.Lock()
	batch.Floor, batch.Events, batch.First = v.queue.Floor(), v.eventFloor(), v.queue.Sent()+1
	batch.Commands.Reset()
	for !hold && !v.goodbye && batch.Commands.Size() < wire.FrameTarget {
		cmd, ok := v.queue.Next(grant.WindowCommands, grant.WindowBytes)
		if !ok {
			break
		}
		batch.Commands.Add(cmd)
	}
	for !hold && len(frames) < wire.FrameTarget {
		query, ok := v.queries.Next(wire.MaxQueries, grant.WindowBytes)
		if !ok {
			break
		}
		frames = append(frames, query...)
	}
	goodbye := v.goodbye && !v.saidGoodbye
	v.mu.Unlock()

	if v.ping.Swap(false) {
		frames = frame.Append(frames, &wire.Ping{Floor: batch.Floor, Events: batch.Events})
	}
	if batch.Commands.Len() > 0 || batch.Events != v.toldEvents {
		v.toldEvents = batch.Events
		frames = frame.Append(frames, batch)
	}
	if goodbye {
		v.saidGoodbye = true
		frames = frame.Append(frames, &wire.Goodbye{})
	}
	return frames
}
