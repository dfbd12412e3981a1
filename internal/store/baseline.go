package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"pmdaib/internal/fabric"
)

// LoadBaseline returns the newer of this fabric's named file and its accepted
// state, or else its first discovery, or nil. It also returns what is wrong with any file.
func (f FabricFiles) LoadBaseline(current *fabric.Topology, named []string, onlyFabric bool) (best *fabric.Topology, problems []error) {
	var (
		bestTime time.Time
		most     int
	)
	for _, path := range named {
		topology, err := fabric.Load(path)
		if err != nil {
			problems = append(problems, err)
		} else if shared := sharedSwitches(topology, current); shared > most || onlyFabric && best == nil {
			best, bestTime, most = topology, modified(path), shared
		}
	}
	if best != nil && !modified(f.AcceptedBaseline).After(bestTime) || best == nil && len(problems) > 0 {
		return best, problems
	}
	for _, path := range []string{f.AcceptedBaseline, f.FirstBaseline} {
		stored, err := fabric.Load(path)
		switch {
		case err == nil:
			return stored, problems
		case !errors.Is(err, fs.ErrNotExist):
			return nil, append(problems, fmt.Errorf("the stored baseline: %w", err))
		}
	}
	return nil, problems
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// sharedSwitches tells which fabric a file is about. Adapters may be in several.
func sharedSwitches(a, b *fabric.Topology) int {
	shared := 0
	for _, node := range a.Nodes {
		if node.IsSwitch() && b.Node(node.GUID) != nil {
			shared++
		}
	}
	return shared
}
