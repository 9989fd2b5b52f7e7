// Package sim is idem's seeded simulation. It drives the real client, profiles and
// memstore through faults, and checks the promises against the providers' ledgers.
// All of it is in test files; docs/simulation.md says how to run it.
package sim
