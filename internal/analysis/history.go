package analysis

import (
	"fmt"
	"math"
	"slices"
	"time"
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

// image is one sweep.
type image struct {
	sequence uint32
	sweep    Sweep
	interval time.Duration // since the previous sweep began
	topology *topology
	// A delta is the difference of two blocks, each shared with a neighbouring image.
	before, after *block
	moves         []int32 // where each port stands in before; nil if none has moved

	holds int // by the ring, freezes and open Images; guarded by the administrator's lock
}

type freeze struct {
	image   *image
	expires time.Time
}

// Image is one sweep, held open for queries.
type Image struct {
	*image
	admin  *Administrator
	number uint64
	newest bool
}

// Open returns an image, which the caller must Close. Using the number of a
// freeze renews its lease.
func (a *Administrator) Open(id ImageID) (*Image, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found, err := a.find(id)
	if err != nil {
		return nil, err
	}
	found.holds++
	number := a.epoch | uint64(found.sequence)
	if isFreeze(id.Number) && id.Offset == 0 {
		number = id.Number
	}
	return &Image{image: found, admin: a, number: number, newest: found == a.ring[len(a.ring)-1]}, nil
}

// Close lets the image's memory be used again.
func (i *Image) Close() {
	i.admin.mu.Lock()
	defer i.admin.mu.Unlock()
	i.admin.release(i.image)
}

// ID returns the image's lasting name, and the start of its sweep.
func (i *Image) ID() ImageID { return ImageID{Number: i.number, Time: i.sweep.Start} }

// Stale reports whether several sweeps should have followed this one by now,
// given the time that is meant to lie between two.
func (i *Image) Stale(interval time.Duration) bool {
	const missed, slack = 3, 5 * time.Second
	return time.Since(i.sweep.Start) > missed*max(interval, 2*i.sweep.Duration)+slack
}

// Freeze keeps an image, under a new number, for as long as its lease is renewed.
func (a *Administrator) Freeze(id ImageID) (ImageID, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found, err := a.find(id)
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
	a.thaw(id.Number)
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
	found, err := a.find(to)
	if err != nil {
		return ImageID{}, err
	}
	id, err := a.freeze(found, old)
	if err == nil {
		a.thaw(from.Number)
	}
	return id, err
}

// The rest of this file runs under the administrator's lock.

func (a *Administrator) find(id ImageID) (*image, error) {
	if len(a.ring) == 0 {
		return nil, fmt.Errorf("%w: the first sweep of the fabric has not finished; if that lasts, `pmdaib check` says why", ErrNotReady)
	}
	a.expireFreezes()
	oldest, newest := a.ring[0], a.ring[len(a.ring)-1]
	sequence := uint32(id.Number)
	switch {
	case id.Number == Newest:
		sequence = newest.sequence
	case id.Number == ByTime:
		// Clients give times in whole seconds.
		after := slices.IndexFunc(a.ring, func(i *image) bool { return i.sweep.Start.Unix() > id.Time.Unix() })
		if after == 0 {
			return nil, fmt.Errorf("%w: the history begins at %s", ErrNoImage, oldest.sweep.Start.Format(time.RFC3339))
		}
		if sequence = newest.sequence; after > 0 {
			sequence = a.ring[after-1].sequence
		}
	case id.Number>>epochShift != a.epoch>>epochShift:
		return nil, fmt.Errorf("%w: %#x is not from this run of the collector", ErrNoImage, id.Number)
	case isFreeze(id.Number):
		if _, err := a.findFreeze(ImageID{Number: id.Number}); err != nil {
			return nil, err
		}
	}
	for _, held := range a.heldImages() {
		if int64(held.sequence) == int64(sequence)+int64(id.Offset) {
			return held, nil
		}
	}
	return nil, fmt.Errorf("%w: number %#x with offset %d is outside the history, %#x to %#x",
		ErrNoImage, id.Number, id.Offset, a.epoch|uint64(oldest.sequence), a.epoch|uint64(newest.sequence))
}

// heldImages returns the ring, and the frozen images that have left it.
func (a *Administrator) heldImages() []*image {
	held := slices.Clip(a.ring)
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
func (a *Administrator) freeze(target *image, leaving *freeze) (ImageID, error) {
	holders := map[*image]int{target: 1}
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
		number = a.epoch | uint64(a.freezeCount)<<freezeShift | uint64(target.sequence)
	}
	target.holds++
	a.freezes[number] = &freeze{image: target, expires: time.Now().Add(Lease)}
	return ImageID{Number: number, Time: target.sweep.Start}, nil
}

func (a *Administrator) expireFreezes() {
	now := time.Now()
	for number, f := range a.freezes {
		if now.After(f.expires) {
			a.thaw(number)
		}
	}
}

func (a *Administrator) thaw(number uint64) {
	a.release(a.freezes[number].image)
	delete(a.freezes, number)
}

func (a *Administrator) release(held *image) {
	if held.holds--; held.holds > 0 {
		return
	}
	for _, b := range [...]*block{held.before, held.after} {
		if b.holds--; b.holds == 0 {
			a.spare = b
		}
	}
}
