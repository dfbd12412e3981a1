// Package findings plants faults in simulated fabrics, and holds the findings to them.
package findings
