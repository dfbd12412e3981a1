// Package jobs plants jobs on a simulated fabric and clock, and holds their totals and findings to the truth.
package jobs
