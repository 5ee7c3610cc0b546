package member

import "time"

// segmentsFormat is the format from which a node keeps its log in segments.
const segmentsFormat = 2

// moveLog reports whether the log has moved. If not, it stays where it is, which is only slower.
func (n *node) moveLog() bool {
	err := n.Disk.MoveLog()
	if err != nil && n.Disk.Err() == nil {
		n.Log.Warn("cannot move the log to its own files yet", "error", err)
	}
	return err == nil
}

// moveLogWhenAgreed waits until the log says that no member is of the first release, to which this
// node could otherwise still go back. A node with an empty disk goes by what its peers say instead.
func (n *node) moveLogWhenAgreed() {
	for n.tick(n.round() / 10) {
		if n.Machine.Progress().Versions.Format >= segmentsFormat {
			if n.moveLog() {
				return
			}
			n.pause(time.Minute)
		}
	}
}
