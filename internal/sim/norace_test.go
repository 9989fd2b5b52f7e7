//go:build !race

package sim

const defaultRuns = fixedSeeds
