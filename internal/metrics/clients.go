package metrics

import (
	"maps"
	"slices"
	"time"

	"pmdaib/pmda"
)

const (
	// maxRemembered bounds the entries of all clients together, to some tens of
	// megabytes. pmcd does not say when one context of a connection is closed.
	maxRemembered = 400_000
	// entriesPerClient is what a client counts for by itself.
	entriesPerClient = 400
)

// clientMemory serves the metrics whose values depend on a client's earlier fetches.
type clientMemory struct {
	fetched  time.Time
	told     told
	readings map[readingKey]reading
	// full holds, by instance, only the ports that had a full counter.
	full map[int32]fullAtFetch
}

func (c *clientMemory) size() int {
	return entriesPerClient + len(c.told) + len(c.readings) + len(c.full)
}

// clients holds a memory only for those that have fetched such a metric.
type clients map[pmda.Client]*clientMemory

func (f *fetch) memory() *clientMemory {
	if f.remembered == nil {
		f.remembered = f.clients.recall(f.request.Client, time.Now())
	}
	return f.remembered
}

// recall makes room by forgetting those that have gone longest without a fetch.
func (all clients) recall(client pmda.Client, now time.Time) *clientMemory {
	if all[client] == nil {
		all[client] = &clientMemory{told: told{}, readings: map[readingKey]reading{}, full: map[int32]fullAtFetch{}}
	}
	all[client].fetched = now
	total := 0
	for _, memory := range all {
		total += memory.size()
	}
	if total > maxRemembered {
		for _, other := range slices.SortedFunc(maps.Keys(all), func(a, b pmda.Client) int { return all[a].fetched.Compare(all[b].fetched) }) {
			if total > maxRemembered && other != client {
				total -= all[other].size()
				delete(all, other)
			}
		}
	}
	return all[client]
}

// Forget drops what is remembered of the clients in one of pmcd's slots.
func (m *Metrics) Forget(slot int32) {
	maps.DeleteFunc(m.clients, func(client pmda.Client, _ *clientMemory) bool { return client.Slot == slot })
}
