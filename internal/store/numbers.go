// Package store keeps what outlasts a restart, in PCP's folder for agents'
// state. Each file is replaced in one step, so that a crash or a full disk
// leaves the old one whole.
package store

import (
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"pmdaib/pmda"
)

// Numbers gives each instance of one instance domain a number for life. It is
// safe for concurrent use, and logs its own failures. A failure to save costs
// no values: the numbers hold while the agent runs, and the next Save tries again.
type Numbers struct {
	cache   func() *pmda.Cache // loaded on first use, as a fabric's is large
	log     *zap.Logger
	kept    bool
	failing atomic.Bool
}

// NewNumbers returns the numbers that are kept in a file of PCP's format, or with "" in none.
func NewNumbers(path string, log *zap.Logger) *Numbers {
	log = log.With(zap.String("file", path))
	return &Numbers{log: log, kept: path != "", cache: sync.OnceValue(func() *pmda.Cache {
		cache, err := pmda.LoadCache(path)
		if err != nil {
			log.Error("cannot read the instance numbers", zap.Error(err))
		}
		return cache
	})}
}

// Number returns a name's number, giving it the next one if it has none.
func (n *Numbers) Number(name string) (int32, bool) {
	number, err := n.cache().Number(name)
	if err != nil {
		n.log.Error("instance left out", zap.String("name", name), zap.Error(err))
	}
	return number, err == nil
}

// Lookup returns a name's number, if it has one.
func (n *Numbers) Lookup(name string) (int32, bool) { return n.cache().Lookup(name) }

// Save stores the new numbers. Call it before a client sees one.
func (n *Numbers) Save() {
	if !n.kept {
		return
	}
	err := n.cache().Save()
	if was := n.failing.Swap(err != nil); err != nil && !was {
		n.log.Error("new instance numbers will not outlast a restart", zap.Error(err))
	}
}
