// Package soak holds one long test. It throws every fault that the simulator has
// at an agent with several clients, and checks each value served against the truth.
// It runs on a simulated clock; PMDAIB_SOAK gives it that much real time.
package soak
