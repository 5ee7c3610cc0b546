package replica

import "testing"

func TestOnlyASnapshotWhoseEntriesDoNotRunAgainHasUndoneThem(t *testing.T) {
	for name, story := range map[string]struct {
		events func(*undone)
		want   bool
	}{
		"a follower catches up":          {func(u *undone) { u.restored(5, 9) }, false},
		"a mend changes no index":        {func(u *undone) { u.restored(5, 5) }, false},
		"a Restore":                      {func(u *undone) { u.restored(9, 5) }, true},
		"a Restore is sent twice":        {func(u *undone) { u.restored(9, 5); u.restored(5, 5) }, true},
		"an entry was on its way":        {func(u *undone) { u.restored(9, 5); u.applying(11) }, true},
		"a second Restore, less far":     {func(u *undone) { u.restored(9, 5); u.restored(5, 7) }, true},
		"a late snapshot, and the log":   {func(u *undone) { u.restored(9, 5); u.applying(9) }, false},
		"a late snapshot, and a new one": {func(u *undone) { u.restored(9, 5); u.restored(5, 9) }, false},
	} {
		m := new(Machine)
		if story.events(&m.judge.undone); m.Undone() != story.want {
			t.Errorf("%s: Undone is %t", name, m.Undone())
		}
	}
}
