package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"syscall"
)

// Usage is what a member takes up, in bytes.
type Usage struct {
	Heap int64 // live at the last collection
	RSS  int64 // with mapped files; 0 where there is no /proc
	Disk int64
}

// Max returns the larger of each figure.
func (u Usage) Max(v Usage) Usage {
	return Usage{max(u.Heap, v.Heap), max(u.RSS, v.RSS), max(u.Disk, v.Disk)}
}

// Usage collects garbage first if asked, which is exact but disturbs a load.
func (n *Node) Usage(collect bool, usage *Usage) (err error) {
	if collect {
		runtime.GC()
		runtime.GC() // pools are emptied in two steps
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	usage.Heap = int64(heap[0].Value.Uint64())
	if usage.RSS, err = resident(); err != nil {
		return err
	}
	usage.Disk, err = diskUse(n.dir)
	return err
}

func resident() (int64, error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, unlessGone(err)
	}
	var size, pages int64
	_, err = fmt.Sscan(string(statm), &size, &pages)
	return pages * int64(os.Getpagesize()), err
}

func diskUse(dir string) (total int64, err error) {
	err = filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			total += file.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return unlessGone(err) // snapshots come and go meanwhile
	})
	return total, err
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
