package storage

import (
	"context"
	"io"
	"os"
)

// Until returns a reader that fails once ctx has ended.
func Until(ctx context.Context, r io.Reader) io.Reader { return until{ctx, r} }

type until struct {
	ctx context.Context
	r   io.Reader
}

func (u until) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.r.Read(p)
}

type writerUntil struct {
	ctx context.Context
	w   io.Writer
}

func (u writerUntil) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.w.Write(p)
}

// syncEvery is how many bytes of a large file are written between syncs. One sync of gigabytes, be
// it the system's own, would hold up those of the log for seconds.
const syncEvery = 8 << 20

// SyncingWriter writes a file that may be large, and syncs it as it goes.
type SyncingWriter struct {
	File    *os.File
	Written int64
}

func (w *SyncingWriter) Write(p []byte) (int, error) {
	n, err := w.File.Write(p)
	before := w.Written
	if w.Written += int64(n); err == nil && w.Written/syncEvery > before/syncEvery {
		err = w.File.Sync()
	}
	return n, err
}
