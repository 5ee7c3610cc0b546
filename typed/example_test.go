package typed_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

type Counter struct{ Total int }

var Add = typed.NewCommand[int, int]("add")

func (c *Counter) add(_ *raftonce.Context, n int) (int, error) {
	c.Total += n
	return c.Total, nil
}

func count(ctx context.Context, dir string, n int) (total int, err error) {
	service := typed.NewService(new(Counter), typed.On(Add, (*Counter).add))
	node, err := raftonce.Start(raftonce.Config{ID: "n1", Addr: "127.0.0.1:0", Dir: dir, Service: service})
	if err != nil {
		return 0, err
	}
	defer func() { _ = node.Close() }()

	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()
	return Add.Submit(ctx, client, n)
}

// A counter that outlives its node.
func Example() {
	dir, err := os.MkdirTemp("", "counter")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelError))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	fmt.Println(count(ctx, dir, 2))
	fmt.Println(count(ctx, dir, 3))
	// Output:
	// 2 <nil>
	// 5 <nil>
}
