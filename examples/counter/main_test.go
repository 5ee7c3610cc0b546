package main

import (
	"io"
	"os"
	"testing"
)

func TestTotalSurvivesARestart(t *testing.T) {
	t.Chdir(t.TempDir())
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = w

	main()
	main()
	_ = w.Close()
	if printed, err := io.ReadAll(r); err != nil || string(printed) != "1\n2\n" {
		t.Fatalf("two runs printed %q, %v; want 1 and 2", printed, err)
	}
}
