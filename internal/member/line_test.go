package member

import (
	"io"
	"net"
	"slices"
	"testing"
	"time"
)

// Or the time that the last part takes would be added to the wait for the answer, and could pass for a stall.
func TestTheLastPartOfALargeRequestCountsAsAStride(t *testing.T) {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	l := newLine(t.Context(), near)
	defer l.close()
	var told []int
	l.call = &call{patience: time.Minute, moved: func(strides int) { told = append(told, strides) }}
	if _, err := l.Write(make([]byte, 2*stride+stride/2)); err != nil || !slices.Equal(told, []int{2, 3}) {
		t.Errorf("it was told of the strides %v: %v", told, err)
	}
}
