package effects

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/child"
	"github.com/raftonce/raftonce/bench/internal/system"
)

// Host is the child's side of a process that runs one node of each of many clusters. Start must be called first.
type Host struct {
	nodes []*raftonce.Node
}

// Rack is a host's place.
type Rack struct {
	Dir      string
	Position int
	Addrs    [][]string // by cluster
	Linked   bool       // each cluster to every other
}

func (h *Host) Start(r Rack, _ *child.None) error {
	for own, addrs := range r.Addrs {
		cfg := system.NodeConfig(r.Position, addrs, filepath.Join(r.Dir, strconv.Itoa(own)), emitter{})
		cfg.Links = map[string]raftonce.ClientConfig{}
		for other, addrs := range r.Addrs {
			if r.Linked && other != own {
				cfg.Links[strconv.Itoa(other)] = raftonce.ClientConfig{Addrs: addrs, Name: strconv.Itoa(own)}
			}
		}
		node, err := raftonce.Start(cfg)
		if err != nil {
			return err
		}
		h.nodes = append(h.nodes, node)
	}
	return nil
}

// Processor returns the time that the process has used. It fails unless every node is ready, and every link up.
func (h *Host) Processor(_ child.None, used *time.Duration) (err error) {
	for _, node := range h.nodes {
		err = cmp.Or(err, node.Ready())
		for _, link := range node.Links() {
			if link.State != raftonce.LinkUp {
				err = fmt.Errorf("a link is %s", link.State)
			}
		}
	}
	var usage syscall.Rusage
	err = cmp.Or(err, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	*used = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return err
}
