package replica

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/raftonce/raftonce/internal/wire"
)

// CheckSnapshot reads source to its end as Restore would, with no service: of
// that part it checks only the checksums.
func CheckSnapshot(source io.Reader) (p Progress, serviceBytes int64, err error) {
	r := bufio.NewReader(source)
	s, err := readState(r)
	if err != nil {
		return p, 0, err
	}
	if serviceBytes, err = io.Copy(io.Discard, wire.NewSectionReader(r)); err != nil {
		return p, 0, err
	}
	if _, err := r.ReadByte(); err == nil {
		return p, 0, fmt.Errorf("%w: bytes follow the snapshot", wire.ErrMalformed)
	} else if !errors.Is(err, io.EOF) {
		return p, 0, err
	}
	return s.progress(), serviceBytes, nil
}
