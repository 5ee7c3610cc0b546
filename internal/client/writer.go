package client

import (
	"context"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func (v *conversation) write(ctx context.Context) error {
	var (
		batch  wire.Batch
		frames []byte
	)
	if v.link.confirms {
		frames = tcp.AppendMessage(frames, &wire.Confirm{Epoch: v.client.welcome.Load().Epoch})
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
		case <-v.client.wakeWriter:
		case <-ctx.Done():
			return nil
		}
	}
}

// nextFrames appends what there is to send. batch is scratch space.
func (v *conversation) nextFrames(frames []byte, batch *wire.Batch) []byte {
	c := v.client
	hold := c.callers.anyWaking() // commands and queries wait until those callers have run; pings do not
	welcome := c.welcome.Load()
	c.mu.Lock()
	batch.Floor, batch.Events, batch.First = c.queue.Floor(), c.eventFloor(), c.queue.Floor()+1
	batch.Commands.Reset()
	for !hold && !c.goodbye && batch.Commands.Size() < wire.FrameTarget {
		seq, cmd, ok := c.queue.Next(welcome.WindowCommands, welcome.WindowBytes)
		if !ok {
			break
		}
		if batch.Commands.Len() == 0 {
			batch.First = seq
		}
		batch.Commands.Add(cmd)
		c.noteSent(seq)
	}
	for !hold && len(frames) < wire.FrameTarget {
		_, query, ok := c.queries.Next(wire.MaxQueries, welcome.WindowBytes)
		if !ok {
			break
		}
		frames = append(frames, query...)
	}
	goodbye := c.goodbye && !v.saidGoodbye
	c.mu.Unlock()

	if v.ping.Swap(false) {
		frames = tcp.AppendMessage(frames, &wire.Ping{Floor: batch.Floor, Events: batch.Events})
	}
	if batch.Commands.Len() > 0 || batch.Events != v.toldEvents {
		v.toldEvents = batch.Events
		frames = tcp.AppendMessage(frames, batch)
	}
	if goodbye {
		v.saidGoodbye = true
		frames = tcp.AppendMessage(frames, &wire.Goodbye{})
	}
	return frames
}
