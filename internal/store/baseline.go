package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"pmdaib/internal/fabric"
)

// Baseline is the cabling that a fabric is compared with. The zero value is none.
type Baseline struct {
	Topology *fabric.Topology
	// Accepted says that an operator accepted it, and Named that it is a file of the config, which is never written.
	Accepted, Named bool
	Path            string
}

// Amend saves a baseline that has had its gaps filled. The file keeps its time, which ranks it among the others.
func (b Baseline) Amend() error {
	made := modified(b.Path)
	if err := SaveTopology(b.Path, b.Topology); err != nil || made.IsZero() {
		return err
	}
	return os.Chtimes(b.Path, time.Time{}, made)
}

// LoadBaseline returns the newer of this fabric's named file and its accepted
// state, or else its first discovery, or none. It also returns what is wrong with any file.
// others holds the files of the other fabric lines, which count if they are of this fabric too.
func (f FabricFiles) LoadBaseline(current *fabric.Topology, named []string, others []FabricFiles) (best Baseline, problems []error) {
	var (
		bestTime time.Time
		most     int
	)
	for _, path := range named {
		topology, err := fabric.Load(path)
		if err != nil {
			problems = append(problems, err)
		} else if shared := sharedSwitches(topology, current); shared > most || len(others) == 0 && !best.Named {
			best, bestTime, most = Baseline{Topology: topology, Named: true, Path: path}, modified(path), shared
		}
	}
	if !best.Named && len(problems) > 0 {
		return Baseline{}, problems
	}
	accepted, first := []string{f.AcceptedBaseline}, []string{f.FirstBaseline}
	for _, other := range others {
		accepted, first = append(accepted, other.AcceptedBaseline), append(first, other.FirstBaseline)
	}
	slices.SortStableFunc(accepted, func(a, b string) int { return modified(b).Compare(modified(a)) })
	slices.SortStableFunc(first, func(a, b string) int { return modified(a).Compare(modified(b)) })
	candidates := slices.Concat(accepted, first)
	if best.Named {
		candidates = slices.DeleteFunc(accepted, func(path string) bool { return !modified(path).After(bestTime) })
	}
	for _, path := range candidates {
		stored, err := fabric.Load(path)
		switch own := path == f.AcceptedBaseline || path == f.FirstBaseline; {
		case err == nil && (own || isOfFabric(stored, current)):
			return Baseline{Topology: stored, Accepted: !slices.Contains(first, path), Path: path}, problems
		case err != nil && own && !errors.Is(err, fs.ErrNotExist):
			return Baseline{}, append(problems, fmt.Errorf("the stored baseline: %w", err))
		}
	}
	return best, problems
}

// isOfFabric asks for most of a baseline's switches, since a few may have been moved to another fabric.
func isOfFabric(baseline, current *fabric.Topology) bool {
	return 2*sharedSwitches(baseline, current) > sharedSwitches(baseline, baseline)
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
