package replica

// NoteShutdown is ShutDown for a machine with no raft.
func (p *Process) NoteShutdown() { p.noteShutdown() }
