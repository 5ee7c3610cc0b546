// Package upgrade is two releases of a bank, and the tests that let one follow the
// other. docs/upgrading.md walks through them. Run it with
//
//	go test ./examples/upgrade
//
// In a project of your own, the old release is a copy of its package, or a tagged version of its module.
package upgrade
