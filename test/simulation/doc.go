// Package simulation runs clustertest.Simulate on the built-in service, on all cores:
//
//	go test ./test/simulation -v -timeout 0 -time 10m
package simulation
