// Package host reads what the kernel knows of this machine's RDMA devices,
// from sysfs and RDMA netlink.
//
// Most facts are a [Value], read only on request and together:
//
//	port.State.Want()
//	port.Counter(mad.XmitData).Want()
//	h.Read()
//	state, ok := port.State.Get()
//
// A Host and all that hangs from it belong to one goroutine at a time. Only a
// [Subnet] may be shared.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/internal/carry"
	"pmdaib/internal/pace"
)

// RootVariable names the environment variable that holds a captured tree.
const RootVariable = "IB_STATSPATH"

// Host is one machine's sysfs, live or captured.
type Host struct {
	classDir string
	include  func(device string) bool
	reader   *reader

	devices    map[string]*Device
	generation uint64
	// totals holds those of hw_counters by path, so that they outlast a Device.
	totals map[string]*hwTotal
	book   *carry.Book
	// wake is that of the last call of FollowWraps.
	wake pace.Signal
}

// New returns the host whose /sys lies under root, which is "" for this
// machine. A device for which include is false is never touched; nil includes
// all.
func New(root string, include func(device string) bool) *Host {
	return &Host{
		classDir: filepath.Clean(root + "/sys/class"),
		include:  include,
		reader:   newReader(time.Now),
		totals:   map[string]*hwTotal{},
	}
}

// KeepTotalsIn has the totals of hw_counters outlast the Host. Call it before [Host.Devices].
func (h *Host) KeepTotalsIn(book *carry.Book) { h.book = book }

// Captured reports whether the files are a copy, which says nothing of the
// running kernel.
func (h *Host) Captured() bool { return h.classDir != "/sys/class" }

// DeviceDir returns the folder that lists the devices.
func (h *Host) DeviceDir() string { return h.classDir + "/infiniband" }

// Read loads every Value wanted since the last call, the devices in parallel.
// A file that hangs delays one call by 150 ms and later calls not at all.
func (h *Host) Read() { h.reader.read() }

// Devices returns the devices by name, with a pair of twins as one. A device
// that has not changed is the same *Device at every call, and costs one stat.
// It may Read, so call it before wanting values.
func (h *Host) Devices() ([]*Device, error) {
	entries, err := os.ReadDir(h.DeviceDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // absent until ib_core loads
		return nil, fmt.Errorf("list RDMA devices: %w", err)
	}
	now := h.reader.now()
	present := make(map[string]*Device, len(entries))
	var devices, due []*Device
	for _, entry := range entries {
		d := h.device(entry.Name())
		if d == nil {
			continue
		}
		present[d.Name] = d
		devices = append(devices, d)
		if d.resurvey.due(now) {
			d.resurvey.extend(now)
			due = append(due, d)
		}
	}
	h.devices = present
	h.survey(due)
	return h.pairTwins(devices), nil
}

// device returns the device with that name, or nil if it is excluded or has no
// ports yet.
func (h *Host) device(name string) *Device {
	if h.include != nil && !h.include(name) {
		return nil
	}
	dir := h.DeviceDir() + "/" + name
	var stat unix.Stat_t
	if unix.Stat(dir+"/ports", &stat) != nil {
		return nil
	}
	// A reloaded driver makes a new folder, and each port adds a link to it.
	stamp := stamp{stat.Ino, uint64(stat.Nlink)} //nolint:unconvert // 32 bits on arm64
	if d := h.devices[name]; d != nil && d.stamp == stamp {
		return d
	}
	return newDevice(h, name, dir, stamp)
}

// survey settles the plain fields of devices. It is repeated at growing
// intervals, because a driver fills its folder bit by bit, a read may fail,
// and a virtual function is given its GUID later.
func (h *Host) survey(devices []*Device) {
	if len(devices) == 0 {
		return
	}
	for _, d := range devices {
		d.wantSurvey()
	}
	h.Read()
	for _, d := range devices {
		if changed := d.survey(); changed || d.Generation == 0 {
			h.renew(d)
		}
	}
}

func (h *Host) renew(d *Device) {
	h.generation++
	d.Generation = h.generation
}
