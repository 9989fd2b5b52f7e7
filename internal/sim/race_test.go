//go:build race

package sim

// The race detector makes a run some ten times slower.
const defaultRuns = 150
