package slurm_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatTheScriptAsksOfSlurm(t *testing.T) {
	const (
		sound, faulty = "pmdaib: healthy, 1 link up", "pmdaib: mlx5_0:1 is down"
		stamp         = " [root@2026-03-01T12:00:00]"
		drain         = "update|nodename=n1|state=drain|reason=" + faulty + "|"
		undrain       = "update|nodename=n1|state=undrain|"
	)
	for name, c := range map[string]struct {
		status        int
		verdict       string
		state, reason string
		update        string
		exit          int
	}{
		"a warning drains":               {1, faulty, "IDLE", "", drain, 1},
		"a critical fault drains":        {2, faulty, "ALLOCATED", "", drain, 1},
		"a new fault changes the reason": {2, faulty, "IDLE+DRAIN", "pmdaib: other" + stamp, drain, 1},
		"the same fault changes nothing": {2, faulty, "IDLE+DRAIN", faulty + stamp, "", 1},
		"a repair ends the drain":        {0, sound, "MIXED+DRAIN", faulty + stamp, undrain, 0},
		"a sound node is left alone":     {0, sound, "IDLE", "", "", 0},
		"another reason is not replaced": {2, faulty, "IDLE+DRAIN", "ask pmdaib: why" + stamp, "", 1},
		"another drain is not ended":     {0, sound, "IDLE+DRAIN", "ask pmdaib: why" + stamp, "", 0},
		"a node that is down stays so":   {0, sound, "DOWN+DRAIN", faulty + stamp, "", 0},
		"a reboot is waited for":         {0, sound, "IDLE+DRAIN+REBOOT_REQUESTED", faulty + stamp, "", 0},
		"not knowing drains nothing":     {3, "pmdaib: Could not tell", "IDLE", "", "", 0},
		"not knowing ends no drain":      {3, "pmdaib: Could not tell", "IDLE+DRAIN", faulty + stamp, "", 0},
		"a crash drains nothing":         {2, "", "IDLE", "", "", 0},
		"an unknown state is left alone": {2, faulty, "", "", "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			script := agentFolder(t)
			dir, shown := filepath.Dir(script), "NodeName=n1\n   State="+c.state+" ThreadsPerCore=1\n"
			if c.reason != "" {
				shown += "   Reason=" + c.reason + "\n"
			}
			for tool, body := range map[string]string{
				"pmdaib":   fmt.Sprintf("[ \"$*\" = 'health --local --ports 2' ] && echo '%s\n\ndetails'; exit %d", c.verdict, c.status),
				"scontrol": fmt.Sprintf("if [ \"$1\" = show ]; then echo '%s'; else printf '%%s|' \"$@\"; fi", shown),
			} {
				require.NoError(t, os.WriteFile(filepath.Join(dir, tool), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
			}
			command := exec.CommandContext(t.Context(), script, "--ports", "2")
			command.Env = []string{"SLURMD_NODENAME=n1"}
			output, _ := command.CombinedOutput() // The status is checked below.
			assert.Equal(t, c.update, string(output))
			assert.Equal(t, c.exit, command.ProcessState.ExitCode())
		})
	}
}
