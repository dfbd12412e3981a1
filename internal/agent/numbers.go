package agent

import (
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"pmdaib/pmda"
)

// numbers is an instance cache that logs its own failures. A failure to save
// costs no values: the numbers hold while the agent runs, and the next Save
// tries again.
type numbers struct {
	cache   func() *pmda.Cache // loaded on first use, as a fabric's is large
	log     *zap.Logger
	failing atomic.Bool
}

func (a *Agent) numbers(serial inDomSerial) *numbers {
	path := a.options.PCP.CachePath(a.inDom(serial))
	log := a.log.With(zap.String("file", path))
	return &numbers{log: log, cache: sync.OnceValue(func() *pmda.Cache {
		cache, err := pmda.LoadCache(path)
		if err != nil {
			log.Error("cannot read the instance numbers", zap.Error(err))
		}
		return cache
	})}
}

func (n *numbers) Number(name string) (int32, bool) {
	number, err := n.cache().Number(name)
	if err != nil {
		n.log.Error("instance left out", zap.String("name", name), zap.Error(err))
	}
	return number, err == nil
}

func (n *numbers) Lookup(name string) (int32, bool) { return n.cache().Lookup(name) }

func (n *numbers) Save() {
	err := n.cache().Save()
	if was := n.failing.Swap(err != nil); err != nil && !was {
		n.log.Error("new instance numbers will not outlast a restart", zap.Error(err))
	}
}
