// Package read sends every MAD that the agent sends, holds every lock, and
// turns what it learns into snapshots. docs/architecture.md has a picture.
//
// A [Monitor] matches the config against this machine's devices. It keeps a
// poller on each local port that is in use, and a [Collector] on each fabric.
//
// A poller knows the nodes behind its local port and the totals of their ports.
// All of its reading is made of visits. A visit asks one node for what is wanted
// of its ports, makes sure whose answers those were, and only then adds them to
// the totals. A round is many visits at once, for a fetch or for a sweep, and
// background visits keep narrow counters from filling and retry silent nodes.
//
// One lock guards all of that. Every goroutine of this package holds it, and
// lets go only to wait, so nothing changes between two waits. There are two
// exceptions: MAD callbacks touch only their own visit, and the monitor's
// methods and those that other packages call take the lock themselves.
package read
