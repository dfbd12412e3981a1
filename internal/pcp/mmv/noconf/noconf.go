// Package noconf hides pcp.conf while the speed library initialises, even where
// PCP is installed. See package mmv.
//
// It runs before speed for the reason that speedconf does, so it must import
// nothing else.
package noconf

import "pmdaib/internal/pcp/speedconf"

func init() { speedconf.Hide() }
