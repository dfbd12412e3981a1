package pmda

import "pmdaib/internal/pcp/speedconf"

// Without speedconf, speed would print an error as any program that imports
// this package starts on a machine without PCP. By now speed has initialised.
func init() { speedconf.Restore() }
