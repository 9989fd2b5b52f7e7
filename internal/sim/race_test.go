//go:build race

package sim

// The race detector makes a run several times slower.
const defaultRuns = 150
