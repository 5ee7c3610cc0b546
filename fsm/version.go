package fsm

// VersionObserver is a [Service] that learns of the switch to a higher version, and can then migrate its state.
type VersionObserver interface {
	// VersionRaised is called once on every replica, at the entry that raises [Context.Version] from a
	// lower one, and obeys the rules of Apply. It may rise by more than one. A new cluster starts
	// at 0, and switches before its first command.
	VersionRaised(c *Context, from uint64)
}
