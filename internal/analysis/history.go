package analysis

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"pmdaib/internal/snapshot"
)

// ImageID names an image: Offset sweeps after the one with that Number.
type ImageID struct {
	Number uint64
	Offset int32
	Time   time.Time // selects the image if Number is ByTime
}

// Image numbers with a meaning of their own.
const (
	Newest = 0
	ByTime = math.MaxUint64
)

// An image number is the administrator's epoch, the number of a freeze or 0,
// and the image's place in the sequence of sweeps.
const (
	epochShift  = 48
	freezeShift = 32
)

func isFreeze(number uint64) bool { return number != ByTime && uint16(number>>freezeShift) != 0 }

// Limits of the history.
const (
	MaxFrozen       = 5  // images
	HoldersPerImage = 64 // freezes of one image
	Lease           = time.Minute
)

// Administrator answers queries about one fabric. It is safe for concurrent use.
type Administrator struct {
	// Snapshot returns the fabric's newest.
	Snapshot func() *snapshot.Fabric

	// What a query needs is worked out on demand, and kept for one image of each kind.
	newest, older derived
	user          baselines
	// epoch keeps an image number from an earlier run, or from another fabric,
	// from naming one of these images.
	epoch uint64

	mu          sync.Mutex
	freezes     map[uint64]*freeze
	freezeCount uint16
}

type derived struct {
	index  memo[*snapshot.Ports, index]
	scores memo[*snapshot.Sweep, Scores]
}

type freeze struct {
	image   image
	expires time.Time
}

// New returns the administrator of a fabric.
func New(newest func() *snapshot.Fabric) *Administrator {
	return &Administrator{Snapshot: newest, epoch: uint64(1+rand.IntN(0x7FFF)) << epochShift, freezes: map[uint64]*freeze{}}
}

// Open returns an image. Using the number of a freeze renews its lease. Once the
// fabric is lost, its last sweep is not passed off as the present for long.
func (a *Administrator) Open(id ImageID) (*Image, error) {
	f := a.Snapshot()
	opened, err := a.OpenIn(f, id)
	if err == nil && id.Number == Newest && opened.newest && f.Trouble != "" && opened.Stale() {
		return nil, fmt.Errorf("%w: the fabric has not been swept since %s: %s", ErrNotReady, opened.sweep.Start.Format(time.RFC3339), f.Trouble)
	}
	return opened, err
}

// OpenIn is for a caller that already has a snapshot, and wants an image to match, however old.
func (a *Administrator) OpenIn(f *snapshot.Fabric, id ImageID) (*Image, error) {
	found, err := a.lockAndFind(f, id)
	if err != nil {
		return nil, err
	}
	opened := &Image{image: found, fabric: f, admin: a, number: a.epoch | uint64(found.sequence()), newest: found.sweep == f.LastSweep()}
	if isFreeze(id.Number) && id.Offset == 0 {
		opened.number = id.Number
	}
	opened.index = opened.derived().index.get(found.sweep.Ports, func() *index { return newIndex(found.sweep.Ports) })
	return opened, nil
}

// lockAndFind defers the unlocking, so that a query which panics does not lock out all the others.
func (a *Administrator) lockAndFind(f *snapshot.Fabric, id ImageID) (image, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.find(f, id)
}

func (i *Image) derived() *derived {
	if i.newest {
		return &i.admin.newest
	}
	return &i.admin.older
}

// Bytes returns the memory that the images' counters take.
func (a *Administrator) Bytes() (bytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counted := map[*snapshot.Sweep]bool{nil: true}
	for _, held := range a.heldImages(history(a.Snapshot())) {
		for _, sweep := range [...]*snapshot.Sweep{held.before, held.sweep} {
			if !counted[sweep] {
				counted[sweep], bytes = true, bytes+sweep.Bytes()
			}
		}
	}
	return bytes
}

// history returns the images that the config asks to keep, the oldest first.
func history(f *snapshot.Fabric) []image {
	var (
		images []image
		before *snapshot.Sweep
	)
	for _, sweep := range f.Sweeps {
		images, before = append(images, image{before, sweep}), sweep
	}
	return images[max(0, len(images)-f.Config.Images):]
}

// Freeze keeps an image, under a new number, for as long as its lease is renewed.
func (a *Administrator) Freeze(id ImageID) (ImageID, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found, err := a.find(a.Snapshot(), id)
	if err != nil {
		return ImageID{}, err
	}
	return a.freeze(found, nil)
}

// Renew restarts the lease of a freeze.
func (a *Administrator) Renew(id ImageID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, err := a.findFreeze(id)
	return err
}

// Release ends a freeze.
func (a *Administrator) Release(id ImageID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, err := a.findFreeze(id); err != nil {
		return err
	}
	delete(a.freezes, id.Number)
	return nil
}

// MoveFreeze freezes one image and releases another, or does neither.
func (a *Administrator) MoveFreeze(from, to ImageID) (ImageID, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old, err := a.findFreeze(from)
	if err != nil {
		return ImageID{}, err
	}
	found, err := a.find(a.Snapshot(), to)
	if err != nil {
		return ImageID{}, err
	}
	id, err := a.freeze(found, old)
	if err == nil {
		delete(a.freezes, from.Number)
	}
	return id, err
}

// The rest of this file runs under the administrator's lock.

func (a *Administrator) find(f *snapshot.Fabric, id ImageID) (image, error) {
	ring := history(f)
	if len(ring) == 0 {
		return image{}, fmt.Errorf("%w: the first sweep of the fabric has not finished; if that lasts, `pmdaib check` says why", ErrNotReady)
	}
	a.expireFreezes()
	oldest, newest := ring[0], ring[len(ring)-1]
	sequence := uint32(id.Number)
	switch {
	case id.Number == Newest:
		sequence = newest.sequence()
	case id.Number == ByTime:
		// Clients give times in whole seconds.
		after := slices.IndexFunc(ring, func(i image) bool { return i.sweep.Start.Unix() > id.Time.Unix() })
		if after == 0 {
			return image{}, fmt.Errorf("%w: the history begins at %s", ErrNoImage, oldest.sweep.Start.Format(time.RFC3339))
		}
		sequence = newest.sequence()
		if after > 0 {
			sequence = ring[after-1].sequence()
		}
	case id.Number>>epochShift != a.epoch>>epochShift:
		return image{}, fmt.Errorf("%w: %#x is not from this run of the collector", ErrNoImage, id.Number)
	case isFreeze(id.Number):
		frozen, err := a.findFreeze(ImageID{Number: id.Number})
		if err != nil {
			return image{}, err
		}
		if id.Offset == 0 { // The ring may hold the same sweep without the one before it.
			return frozen.image, nil
		}
	}
	for _, held := range a.heldImages(ring) {
		if int64(held.sequence()) == int64(sequence)+int64(id.Offset) {
			return held, nil
		}
	}
	return image{}, fmt.Errorf("%w: number %#x with offset %d is outside the history, %#x to %#x",
		ErrNoImage, id.Number, id.Offset, a.epoch|uint64(oldest.sequence()), a.epoch|uint64(newest.sequence()))
}

// heldImages returns the ring, and the frozen images that have left it.
func (a *Administrator) heldImages(ring []image) []image {
	held := slices.Clip(ring)
	for _, f := range a.freezes {
		if !slices.Contains(held, f.image) {
			held = append(held, f.image)
		}
	}
	return held
}

// findFreeze also renews the lease.
func (a *Administrator) findFreeze(id ImageID) (*freeze, error) {
	if !isFreeze(id.Number) || id.Offset != 0 {
		return nil, fmt.Errorf("%w: give the number that freezeImage returned, with no offset", ErrInvalid)
	}
	a.expireFreezes()
	found := a.freezes[id.Number]
	if found == nil {
		return nil, fmt.Errorf("%w: freeze %#x was released, or its lease of %v ran out", ErrNoImage, id.Number, Lease)
	}
	found.expires = time.Now().Add(Lease)
	return found, nil
}

// freeze adds a holder to target, counting the limits as if leaving were gone.
func (a *Administrator) freeze(target image, leaving *freeze) (ImageID, error) {
	holders := map[image]int{target: 1}
	for _, f := range a.freezes {
		if f != leaving {
			holders[f.image]++
		}
	}
	if len(holders) > MaxFrozen || holders[target] > HoldersPerImage {
		return ImageID{}, fmt.Errorf("%w: %d images can be frozen, each %d times; release one",
			ErrBusy, MaxFrozen, HoldersPerImage)
	}
	var number uint64
	for !isFreeze(number) || a.freezes[number] != nil {
		a.freezeCount++
		number = a.epoch | uint64(a.freezeCount)<<freezeShift | uint64(target.sequence())
	}
	a.freezes[number] = &freeze{image: target, expires: time.Now().Add(Lease)}
	return ImageID{Number: number, Time: target.sweep.Start}, nil
}

func (a *Administrator) expireFreezes() {
	now := time.Now()
	for number, f := range a.freezes {
		if now.After(f.expires) {
			delete(a.freezes, number)
		}
	}
}
