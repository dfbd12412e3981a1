// Package noconf hides pcp.conf while the speed library initialises. See package mmv.
//
// Go initialises the packages whose imports are ready in order of path. This one
// is ready as soon as os is, while speed must wait for regexp, which sorts after
// it. It must import nothing else.
package noconf

import "os"

const variable = "PCP_CONF"

var original, wasSet = os.LookupEnv(variable)

// Setting a variable fails only for a malformed name or value.
func init() { _ = os.Setenv(variable, os.DevNull) }

// Restore puts the environment back as it was.
func Restore() {
	if wasSet {
		_ = os.Setenv(variable, original)
	} else {
		_ = os.Unsetenv(variable)
	}
}
