package pcp

import (
	"os"

	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/web"
)

// pageSource returns a fabric as the page sees it. Its Watcher is nil once it has left the config.
func (q *queries) pageSource(f *fe.Fabric) web.Source {
	host, _ := os.Hostname() // The page then names no host.
	return web.Source{About: web.About{Host: host, Simulated: q.simulated}, Admin: f.Admin, Watcher: q.watcherOf(f), Jobs: q.jobs.Load()}
}

// livePage is for one config, as the web server ends before another is applied.
func (q *queries) livePage() *web.Live {
	var sources []web.Source
	for _, f := range *q.fabrics.Load() {
		sources = append(sources, q.pageSource(f))
	}
	return web.NewLive(sources)
}
