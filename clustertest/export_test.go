package clustertest

// TrySimulate is Simulate for tests that expect it to fail.
var TrySimulate = simulate
