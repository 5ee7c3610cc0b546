// Package release has no code. Its tests build the released commit from the
// repository's history, and run it against the current code in real processes.
package release
