package child

import (
	"io"
	"net/rpc"
	"os"
)

// None is the request or reply of a method that needs none.
type None struct{}

// ServeIfChild returns at once in the parent. In a child it serves the methods
// of receivers, by the rules of net/rpc, and never returns.
func ServeIfChild(receivers ...any) {
	if os.Getenv(marker) == "" {
		return
	}
	server := rpc.NewServer()
	for _, receiver := range receivers {
		if err := server.Register(receiver); err != nil {
			panic(err)
		}
	}
	link := pipes{lifeline{}, os.Stdout}
	os.Stdout = os.Stderr // a peer that prints must not garble the replies
	server.ServeConn(link)
	os.Exit(1)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// A lifeline reads the parent's requests. It ends the process when the parent
// has gone, even in the middle of a call.
type lifeline struct{}

func (lifeline) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil {
		os.Exit(1)
	}
	return n, nil
}
