package mad

import (
	"maps"
	"slices"
	"sync"
)

// A Keyring holds the keys that a subnet manager has given to single ports:
// M_Keys for the SMP classes, PM_Keys for ClassPMA and VS_Keys for ClassVendor.
// A request that names its destination in [Request.To] bears that port's key.
//
// The zero value and nil hold no key. It is safe for concurrent use.
type Keyring struct {
	mu     sync.RWMutex
	tables map[Class]keyTable
}

type keyTable struct {
	byPort map[GUID]Key
	// common is the key of every request, if isCommon is set.
	common   Key
	isCommon bool
}

// keyClassOf folds the two classes of SMP into one.
func keyClassOf(class Class) Class {
	if class.IsSMP() {
		return ClassSMP
	}
	return class
}

// Replace sets all keys of a class, takes the map over, and reports whether any
// has changed. If several ports are listed and all have one key, it is taken for
// the whole subnet's.
func (k *Keyring) Replace(class Class, byPort map[GUID]Key) (changed bool) {
	table := keyTable{byPort: byPort}
	if keys := slices.Collect(maps.Values(byPort)); len(keys) > 1 && slices.Min(keys) == slices.Max(keys) {
		table.common, table.isCommon = keys[0], true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tables == nil {
		k.tables = map[Class]keyTable{}
	}
	changed = !maps.Equal(k.tables[keyClassOf(class)].byPort, byPort)
	k.tables[keyClassOf(class)] = table
	return changed
}

func (k *Keyring) tableOf(class Class) keyTable {
	if k == nil {
		return keyTable{}
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.tables[keyClassOf(class)]
}

// VariesByPort reports whether a request of the class needs to name its
// destination. A directed route cannot explore such a subnet.
func (k *Keyring) VariesByPort(class Class) bool {
	table := k.tableOf(class)
	return len(table.byPort) > 0 && !table.isCommon
}

func (t keyTable) keyOf(port GUID) (key Key, known bool) {
	if key, listed := t.byPort[port]; listed {
		return key, true
	}
	return t.common, t.isCommon
}

// Watch returns a function that reports whether a port's key has changed since
// this call. Port 0 stands for those that are not listed.
func (k *Keyring) Watch(class Class) (changed func(port GUID) bool) {
	then := k.tableOf(class)
	return func(port GUID) bool {
		before, knew := then.keyOf(port)
		now, knows := k.tableOf(class).keyOf(port)
		return before != now || knew != knows
	}
}

// keyOf returns the key that a request is to bear.
func (c *Client) keyOf(request *Request) Key {
	key, known := c.options.Keyring.tableOf(request.Class).keyOf(request.To)
	if !known && request.Class.IsSMP() {
		return c.options.MKey
	}
	return key
}

// Keyring returns that of the client's options.
func (c *Client) Keyring() *Keyring { return c.options.Keyring }
