package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"pmdaib/internal/atomicfile"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
)

// Folder is the path of the folder that holds the state. With "", nothing is kept.
type Folder string

// FabricFiles holds the paths of one collector's files.
type FabricFiles struct {
	// FirstBaseline is the fabric as it was first seen, and AcceptedBaseline the
	// state that an operator accepted last.
	FirstBaseline, AcceptedBaseline string
	// Topology is a recent discovery, from which sweeps can begin after a restart.
	Topology string
	Links    string
	// Recent is a file of links as a host has. It has only what some ports carry, where that is newer than in Links.
	Recent string
	// Journal is newer still, and OldJournal is what a save under way has set aside of it.
	Journal, OldJournal string
	// Outdated is empty. It exists while clients may have been given greater totals than those of the stop that wrote Links.
	Outdated string
	// Findings is the file of a [History].
	Findings string
}

// Fabric returns the files of the collector on a local port.
func (f Folder) Fabric(via config.Via) FabricFiles {
	path := func(kind, suffix string) string {
		return f.file(fmt.Sprintf("infiniband.%s.%s.%d%s", kind, via.Device, via.Port, suffix))
	}
	return FabricFiles{
		FirstBaseline: path("baseline", ".first"), AcceptedBaseline: path("baseline", ".accepted"),
		Topology: path("topology", ""), Links: path("links", ""), Recent: path("links", ".recent"),
		Journal: path("links", ".journal"), OldJournal: path("links", ".journal.old"),
		Outdated: path("links", ".outdated"), Findings: path("findings", ""),
	}
}

// Jobs returns the path of the file of [Jobs], which serves all fabrics.
func (f Folder) Jobs() string { return f.file("infiniband.jobs") }

func (f Folder) file(name string) string {
	if f == "" {
		return ""
	}
	return filepath.Join(string(f), name)
}

// SaveTopology replaces a file with a topology, in ibnetdiscover's cache format.
func SaveTopology(path string, topology *fabric.Topology) error {
	return replace(path, topology.WriteCache)
}

// SaveLinks replaces the file of links, which leaves nothing more recent.
func (f FabricFiles) SaveLinks(links iter.Seq[*Link]) error {
	if err := fabricLinksFile.save(f.Links, byNode(links)); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(f.Recent), os.RemoveAll(f.OldJournal), os.RemoveAll(f.Outdated))
}

// MarkOutdated stands in for the next SaveLinks, which waits for the disk and may find it full.
// It fails only if the mark is there already, or if that save will fail too and be reported.
func (f FabricFiles) MarkOutdated() {
	if file, err := os.OpenFile(f.Outdated, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_ = file.Close()
	}
}

// HasLinks reports whether there is a file of links to load.
func (f FabricFiles) HasLinks() bool {
	_, err := os.Stat(f.Links)
	return err == nil
}

// SaveRecent replaces the file of recent carries.
func (f FabricFiles) SaveRecent(links iter.Seq[*Link]) error {
	if err := SaveLinks(f.Recent, links); err != nil {
		return err
	}
	return os.RemoveAll(f.OldJournal)
}

func replace(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o775); err != nil {
		return err
	}
	return atomicfile.Write(path, write)
}

// Saved is what a collector had saved before a restart.
type Saved struct {
	Topology *fabric.Topology // nil if there is none
	Links    FabricLinks
}

// Load reads the topology, the links and the ports' numbers side by side, since
// a large fabric's first sweep waits for all three. It logs what is of no use.
func (f FabricFiles) Load(numbers *Numbers, log *zap.Logger) (saved Saved) {
	var loading sync.WaitGroup
	loading.Go(func() { numbers.cache() })
	loading.Go(func() {
		links, err := load(f.Links, readFabricLinks)
		if err != nil {
			log.Error("the history of the links is lost", zap.Error(err))
		}
		if _, err := os.Stat(f.Outdated); err == nil {
			links.outdate()
		}
		recent, err := LoadLinks(f.Recent)
		if err != nil {
			log.Error("totals lose the latest clears of their counters", zap.Error(err))
		}
		links.update(recent)
		for _, path := range []string{f.OldJournal, f.Journal} {
			for batch := range journalAt(path) {
				links.update(batch)
			}
		}
		saved.Links = links
	})
	loading.Go(func() {
		topology, err := fabric.Load(f.Topology)
		if err == nil {
			saved.Topology = topology
		} else if !errors.Is(err, fs.ErrNotExist) {
			log.Warn("the saved topology is of no use, so sweeps wait for a discovery", zap.Error(err))
		}
	})
	loading.Wait()
	return saved
}

// Discard removes the files that Load reads, which need not exist.
func (f FabricFiles) Discard() error {
	var errs []error
	for _, path := range []string{f.Topology, f.Journal, f.OldJournal, f.Recent, f.Links, f.Outdated} {
		errs = append(errs, os.RemoveAll(path))
	}
	return errors.Join(errs...)
}
