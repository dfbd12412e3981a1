// Package capture is the file in which `pmdaib check --capture` saves the
// replies to vendor MADs, and from which the simulator replays them.
package capture

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

// Limits on a file.
const (
	MaxSize    = 32 << 20
	MaxDevices = 64
	MaxPorts   = 253
)

const (
	format  = "pmdaib capture"
	version = 1
)

// File holds no key, and no GUID, LID or name either.
type File struct {
	Format  string   `json:"format"`
	Version int      `json:"version"`
	Devices []Device `json:"devices"`
}

// Device is one of a model.
type Device struct {
	DeviceID uint16 `json:"device_id"`
	Switch   bool   `json:"switch"`
	Ports    int    `json:"ports"`
	// Access says in words how far it could be read.
	Access  string  `json:"access"`
	Links   []Link  `json:"links"`
	Replies []Reply `json:"replies"`
}

// Link is a cabled port.
type Link struct {
	Port  uint8  `json:"port"`
	Lanes int    `json:"lanes"`
	Speed string `json:"speed"`
}

// Link returns the width and speed.
func (l Link) Link() mad.Link {
	return mad.Link{Width: mad.WidthOf(l.Lanes), Speed: mad.ParseSpeed(l.Speed)}
}

// Reply is one exchange. Request and Data start where the key ends, and zeros follow the request.
type Reply struct {
	Attribute mad.Attribute `json:"attribute"`
	Modifier  uint32        `json:"modifier"`
	Request   Hex           `json:"request"`
	Status    mad.Status    `json:"status"`
	Data      Hex           `json:"data"`
	// Microseconds is how long the device took, and is 0 for a refusal.
	Microseconds int64 `json:"microseconds"`
}

// Hex is bytes that are written in hexadecimal.
type Hex []byte

// MarshalText implements [encoding.TextMarshaler].
func (h Hex) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// Add keeps a copy of an exchange.
func (d *Device) Add(reply *mad.Reply, status mad.Status) {
	d.Replies = append(d.Replies, Reply{
		Attribute: reply.Attribute, Modifier: reply.Modifier, Request: bytes.Clone(reply.Request.Data),
		Status: status, Data: bytes.Clone(reply.Data), Microseconds: reply.Received.Sub(reply.Sent).Microseconds(),
	})
}

// Write writes a file of the devices.
func Write(w io.Writer, devices []Device) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(File{format, version, devices})
}

// Load reads the devices of a file.
func Load(path string) ([]Device, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read is [Load] for a stream.
func Read(name string, r io.Reader) ([]Device, error) {
	text, err := textfile.Read(name, r, MaxSize)
	if err != nil {
		return nil, err
	}
	var file File
	err = json.Unmarshal([]byte(text.Text()), &file)
	switch {
	case file.Format == format && file.Version > version:
		err = fmt.Errorf("it is a capture of version %d, and this pmdaib reads version %d", file.Version, version)
	case err != nil:
		err = fmt.Errorf("it is not a whole file from pmdaib check --capture: %w", err)
	default:
		err = file.check()
	}
	if err != nil {
		return nil, &textfile.Error{File: name, Cause: err}
	}
	return file.Devices, nil
}

func (f *File) check() error {
	switch {
	case f.Format != format || f.Version != version:
		return errors.New("it is not a file from pmdaib check --capture")
	case len(f.Devices) == 0 || len(f.Devices) > MaxDevices:
		return fmt.Errorf("it has %d devices: want 1 to %d", len(f.Devices), MaxDevices)
	}
	for i, device := range f.Devices {
		if err := device.check(); err != nil {
			return fmt.Errorf("device %d: %w", i+1, err)
		}
	}
	return nil
}

func (d *Device) check() error {
	const most = mad.Size - mad.VendorDataOffset
	if d.Ports < 1 || d.Ports > MaxPorts || len(d.Links) == 0 || len(d.Links) > d.Ports {
		return fmt.Errorf("it has %d ports and %d links: want 1 to %d ports, and a link on some", d.Ports, len(d.Links), MaxPorts)
	}
	for _, link := range d.Links {
		if link.Port < 1 || int(link.Port) > d.Ports {
			return fmt.Errorf("it has no port %d", link.Port)
		}
	}
	for i, reply := range d.Replies {
		if len(reply.Request) > most || reply.Status == 0 && len(reply.Data) != most {
			return fmt.Errorf("reply %d is not the %d bytes that follow the key in a MAD", i+1, most)
		}
	}
	return nil
}
