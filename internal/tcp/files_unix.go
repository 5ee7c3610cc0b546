//go:build unix

package tcp

import "syscall"

// maxFiles returns how many files the process may have open. It asks each time,
// since an operator can raise the limit of a process that is running.
func maxFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || limit.Cur > unlimitedFiles {
		return unlimitedFiles
	}
	return int(limit.Cur)
}
