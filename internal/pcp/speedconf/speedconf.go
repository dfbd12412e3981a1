// Package speedconf keeps the speed library quiet on a machine without PCP.
//
// As a program starts, speed opens pcp.conf, and prints an error if it cannot.
// In that case this package points PCP_CONF at an empty file first. A package
// that imports both it and speed must call [Restore] in its own init.
//
// Go initialises the packages whose imports are ready in order of path. This one
// is ready as soon as os is, while speed must wait for regexp, which sorts after
// it. It must import nothing else.
package speedconf

import "os"

const variable = "PCP_CONF"

var (
	original, wasSet = os.LookupEnv(variable)
	hidden           bool
)

// A pcp.conf that can be read stays in sight, since a program may use speed for
// MMV files of its own, which pmcd finds only where pcp.conf says.
func init() {
	file, err := os.Open(path())
	if err != nil {
		Hide()
		return
	}
	_ = file.Close()
}

// path returns where speed will look.
func path() string {
	dir, hasDir := os.LookupEnv("PCP_DIR")
	switch {
	case wasSet:
		return original
	case hasDir && dir == "":
		return "etc/pcp.conf"
	default:
		return dir + "/etc/pcp.conf"
	}
}

// Hide has speed read an empty file in place of pcp.conf.
func Hide() {
	hidden = true
	// Setting a variable fails only for a malformed name or value.
	_ = os.Setenv(variable, os.DevNull)
}

// Restore puts the environment back as it was.
func Restore() {
	switch {
	case !hidden:
	case wasSet:
		_ = os.Setenv(variable, original)
	default:
		_ = os.Unsetenv(variable)
	}
	hidden = false
}
