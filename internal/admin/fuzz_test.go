package admin

import (
	"encoding/json"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// FuzzRequest shows that a request which passes its check is fit for the log.
func FuzzRequest(f *testing.F) {
	for _, req := range []request{
		{Op: opAdd, ID: "n4", Addr: " Node4:7000"},
		{Op: opAdd, ID: "n4", Addr: "[::1]:7000"},
		{Op: opEnd, Epoch: 7},
		{Op: opDeleteName, Name: make([]byte, wire.MaxLabel)},
		{Op: opDeleteName, Name: make([]byte, wire.MaxLabel+1)},
	} {
		encoded, err := json.Marshal(req)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		req, err := accept(content)
		if err != nil || req.check() != nil {
			return
		}
		if req.Op == opAdd {
			if again, err := tcp.DialAddress(req.Addr); err != nil || again != req.Addr {
				t.Errorf("the address %q is read back as %q, %v", req.Addr, again, err)
			}
		}
		records := []wire.Record{&wire.Evict{Epoch: req.Epoch, Name: string(req.Name)}}
		entry, err := wire.DecodeEntry(harness.Entry(&wire.Entry{Records: records}))
		if err != nil || !reflect.DeepEqual(entry.Records, records) {
			t.Errorf("%+v is read back as %+v, %v", req, entry, err)
		}
	})
}

// accept reads a frame as a node does.
func accept(content []byte) (request, error) {
	operator, node := net.Pipe()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = operator.Write(tcp.AppendFrame(nil, func(b []byte) []byte { return append(b, content...) }))
	}()
	req, err := tcp.AcceptRequest[request](tcp.NewConn(node))
	_ = node.SetReadDeadline(time.Time{}) // or its timer would keep the pipe for seconds
	_ = node.Close()
	<-sent
	return req, err
}
