//go:build !unix

package tcp

func maxFiles() int { return unlimitedFiles }
