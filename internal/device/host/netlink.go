package host

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// A Resource is a kind of verbs object that the kernel counts for a device.
type Resource int

// The resources, in the order of the metrics.
const (
	ProtectionDomains Resource = iota
	CompletionQueues
	QueuePairs
	ConnectionIDs
	MemoryRegions
	UserContexts
	SharedReceiveQueues
	numResources
)

var resourceNames = [numResources]string{"pd", "cq", "qp", "cm_id", "mr", "ctx", "srq"}

// String returns the kernel's name for the resource.
func (r Resource) String() string { return resourceNames[r] }

// Resources holds how many objects of each kind a device has.
type Resources struct {
	Counts [numResources]uint64
	Known  [numResources]bool // older kernels count fewer kinds
}

// From the kernel's rdma_netlink.h.
const (
	getResources = 5<<10 | 9 // RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET

	attrDeviceIndex = 1
	attrDeviceName  = 2
	attrSummary     = 15
	attrEntryName   = 17
	attrEntryCount  = 18
)

// resourceLoader asks the kernel about one device. The first answer, about
// every device, gives the index by which to ask about this one alone.
func resourceLoader(device string) loader {
	var selector []byte
	return func(buf []byte) (int, error) {
		replies, err := askResources(selector)
		if err != nil {
			return 0, fmt.Errorf("resources of %s: %w", device, err)
		}
		for _, reply := range replies {
			summary, err := decodeSummary(reply.Data)
			if err != nil || summary.device != device {
				continue
			}
			selector, err = netlink.MarshalAttributes([]netlink.Attribute{
				{Type: attrDeviceIndex, Data: binary.NativeEndian.AppendUint32(nil, summary.index)},
			})
			if err != nil {
				return 0, err
			}
			return binary.Encode(buf, binary.NativeEndian, &summary.resources)
		}
		return 0, errNoValue
	}
}

func parseResources(text []byte) (r Resources, ok bool) {
	_, err := binary.Decode(text, binary.NativeEndian, &r)
	return r, err == nil
}

func askResources(selector []byte) ([]netlink.Message, error) {
	conn, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	header := netlink.Header{Type: getResources, Flags: netlink.Request}
	if selector == nil {
		header.Flags |= netlink.Dump
	}
	return conn.Execute(netlink.Message{Header: header, Data: selector})
}

type summary struct {
	index     uint32
	device    string
	resources Resources
}

func decodeSummary(data []byte) (s summary, err error) {
	attrs, err := netlink.NewAttributeDecoder(data)
	if err != nil {
		return s, err
	}
	for attrs.Next() {
		switch attrs.Type() {
		case attrDeviceIndex:
			s.index = attrs.Uint32()
		case attrDeviceName:
			s.device = attrs.String()
		case attrSummary:
			attrs.Nested(func(entries *netlink.AttributeDecoder) error {
				for entries.Next() {
					entries.Nested(s.resources.decodeEntry)
				}
				return nil
			})
		}
	}
	return s, attrs.Err()
}

func (r *Resources) decodeEntry(attrs *netlink.AttributeDecoder) error {
	kind, count, counted := -1, uint64(0), false
	for attrs.Next() {
		switch attrs.Type() {
		case attrEntryName:
			kind = slices.Index(resourceNames[:], attrs.String())
		case attrEntryCount:
			count, counted = attrs.Uint64(), true
		}
	}
	if kind >= 0 && counted {
		r.Counts[kind], r.Known[kind] = count, true
	}
	return nil
}
