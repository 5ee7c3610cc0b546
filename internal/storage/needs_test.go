package storage

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"
)

// Or two followers that wait for copies could spoil each other's for ever.
func TestNeedThatCannotBeMetSpoilsNoOther(t *testing.T) {
	for name, hopeless := range map[string]need{"cut already": {5, 1 << 20}, "beyond its bound": {12, 1}} {
		log := raft.NewInmemStore()
		disk := openDisk(t, t.TempDir(), Stores{Log: log, Stable: log})
		for index := range uint64(20) {
			noError(t, log.StoreLog(&raft.Log{Index: 10 + index, Term: 1}))
		}
		settle, _ := disk.Needs.reserve(hopeless.has)
		settle(hopeless.has, hopeless.size)
		disk.Needs.reserve(20)
		noError(t, errors.Join(begin(t, disk, 25).Close(), disk.Log.DeleteRange(10, 25)))
		if first, _ := log.FirstIndex(); first != 20 {
			t.Errorf("beside a need that is %s, the log is kept from %d, and not from 20", name, first)
		}
	}
}
