// Package mmv tells the speed library where its files go.
//
// Left alone, speed parses pcp.conf as the program starts. That costs every
// subcommand time, and prints an error on a machine without PCP. A program that
// imports this package is spared both.
package mmv

import (
	"errors"
	"os"

	"github.com/performancecopilot/speed/v4"

	_ "pmdaib/internal/pcp/mmv/noconf" // This hides pcp.conf until init below.
	"pmdaib/internal/pcp/speedconf"
)

// This runs after speed and noconf have both initialised.
func init() { speedconf.Restore() }

// NewClient returns a client whose file is in the mmv folder of tmpDir, which
// stands for PCP_TMP_DIR. It changes the environment for a moment, so call it
// before starting other work.
func NewClient(name, tmpDir string) (*speed.PCPClient, error) {
	// Having read no pcp.conf, speed takes the system's temporary folder.
	const variable = "TMPDIR"
	original := os.Getenv(variable)
	if err := os.Setenv(variable, tmpDir); err != nil {
		return nil, err
	}
	client, err := speed.NewPCPClient(name)
	return client, errors.Join(err, os.Setenv(variable, original)) // empty means unset
}
