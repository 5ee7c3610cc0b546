package system

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
)

// stream is the name of the stream, and its subject.
const stream = "commands"

// startNATS publishes to a stream's leader over one connection, with a message
// id so that retries would be dropped. A stored message counts as applied.
func startNATS(ctx context.Context, dir string, inFlight int) (running, error) {
	routes, err := loopback.Addrs(Replicas)
	if err != nil {
		return running{}, err
	}
	servers := make(natsCluster, Replicas)
	for i := range servers {
		if servers[i], err = startNATSServer(i, routes, dir); err != nil {
			return running{}, err
		}
	}
	js, err := servers.connect(ctx, (*server.Server).JetStreamIsLeader)
	if err != nil {
		return running{}, err
	}
	// This fails until the leader has heard from enough servers.
	err = await.Until(ctx, "the stream", func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: stream, Storage: jetstream.FileStorage, Replicas: Replicas})
		return err
	})
	if err != nil {
		return running{}, err
	}
	js.Conn().Close()
	js, err = servers.connect(ctx, func(s *server.Server) bool {
		return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream)
	})

	var ids atomic.Uint64
	call := func(ctx context.Context, cmd []byte) error {
		_, err := js.Publish(ctx, stream, cmd, jetstream.WithMsgID(strconv.FormatUint(ids.Add(1), 36)))
		return err
	}
	return running{slices.Repeat([]load.Caller{call}, inFlight), servers.stored}, err
}

func startNATSServer(i int, routes []string, dir string) (*server.Server, error) {
	route, err := netip.ParseAddrPort(routes[i])
	if err != nil {
		return nil, err
	}
	host := route.Addr().String()
	options := &server.Options{
		ServerName: strconv.Itoa(i),
		Host:       host,
		Port:       server.RANDOM_PORT,
		Cluster:    server.ClusterOpts{Name: "bench", Host: host, Port: int(route.Port())},
		JetStream:  true,
		StoreDir:   filepath.Join(dir, strconv.Itoa(i)),
		SyncAlways: true, // by default it acks what is not yet on disk
		NoLog:      true,
		NoSigs:     true,
	}
	for _, addr := range routes {
		options.Routes = append(options.Routes, server.RoutesFromStr("nats://"+addr)...)
	}
	s, err := server.NewServer(options)
	if err == nil {
		s.Start()
	}
	return s, err
}

type natsCluster []*server.Server

func (c natsCluster) connect(ctx context.Context, leads func(*server.Server) bool) (jetstream.JetStream, error) {
	var conn *nats.Conn
	err := await.Until(ctx, "a leader", func() (err error) {
		leader := slices.IndexFunc(c, leads)
		if leader < 0 {
			return errors.New("there is none")
		}
		conn, err = nats.Connect(c[leader].ClientURL())
		return err
	})
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

func (c natsCluster) stored() ([]uint64, error) {
	counts := make([]uint64, len(c))
	for i, s := range c {
		stats, err := s.Jsz(nil)
		if err != nil {
			return nil, err
		}
		counts[i] = stats.Messages
	}
	return counts, nil
}
