package main

import (
	"runtime/debug"
	"strings"
)

// version is set by the Makefile at link time.
var version string

// programVersion returns the Makefile's version, or else the one that Go has
// taken from the checkout's tags and commit.
func programVersion() string {
	if version != "" {
		return version
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || !strings.HasPrefix(info.Main.Version, "v") {
		return "devel"
	}
	return strings.TrimPrefix(info.Main.Version, "v")
}
