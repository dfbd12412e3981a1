package fe

import (
	"fmt"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Addresses asks where the nodes with a name are. Only pmdaib answers it.
var Addresses = Operation[AddressRequest, Address]{mad.MethodGetTable, FirstVendorAttribute + 0x7F, 80}

// AddressRequest names a node, by [fabric.IsCalled].
type AddressRequest struct {
	Name Name
	// InImage asks for the LIDs that the nodes had in Image, and not those of the present.
	Image   ImageID
	InImage bool
}

// Address is a [fabric.Address].
type Address struct {
	Node mad.GUID
	Name Name
	LID  mad.LID
	Port uint8
	_    [5]byte
}

func addresses(q *query, request AddressRequest) ([]Address, error) {
	if err := q.compute(); err != nil {
		return nil, err
	}
	word, discovery := request.Name.String(), q.Admin.Snapshot().Discovery
	var found []fabric.Address
	if request.InImage {
		if err := q.open(request.Image); err != nil {
			return nil, err
		}
		found = addressesIn(q.image, discovery.Topology, word)
	}
	// An image lacks the nodes that only other collectors read.
	if found == nil {
		if discovery.Topology == nil {
			return nil, fmt.Errorf("%w: the first discovery of the fabric has not finished", analysis.ErrNotReady)
		}
		found = discovery.Topology.AddressesOf(word, discovery.Names)
	}
	records := make([]Address, len(found))
	for n, address := range found {
		records[n] = Address{Node: address.Node, Name: NameOf(address.Name), LID: address.LID, Port: address.Port}
	}
	return records, nil
}

// addressesIn gives a node that has left only if no other has the name, since a
// new adapter takes that of the one it replaces. The topology may be nil.
func addressesIn(image *analysis.Image, topology *fabric.Topology, word string) []fabric.Address {
	var present, gone []fabric.Address
	ports := image.Ports()
	for slot := range ports.Len() {
		port := ports.At(slot)
		if port == nil || !fabric.IsCalled(word, port.Node.Name, descriptionOf(port.Node, topology)) {
			continue
		}
		address := fabric.Address{Node: port.Node.GUID, Name: port.Node.Name, LID: image.LID(port)}
		if !port.IsSwitch() {
			address.Port = port.Number
		}
		if port.Present {
			present = append(present, address)
		} else {
			gone = append(gone, address)
		}
	}
	if present != nil {
		return present
	}
	return gone
}

func descriptionOf(node *snapshot.Node, topology *fabric.Topology) string {
	if topology == nil || topology.Node(node.GUID) == nil {
		return ""
	}
	return topology.Node(node.GUID).Description
}
