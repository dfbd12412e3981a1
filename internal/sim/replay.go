package sim

import (
	"bytes"
	"fmt"

	"pmdaib/internal/capture"
	"pmdaib/mad"
)

// question is what tells one vendor request from another.
type question struct {
	attribute mad.Attribute
	modifier  uint32
	data      string
}

func questionOf(attribute mad.Attribute, modifier uint32, data []byte) question {
	return question{attribute, modifier, string(bytes.TrimRight(data, "\x00"))}
}

// recording is the replies of a real device.
type recording map[question]capture.Reply

func recordingOf(device *capture.Device) recording {
	replies := recording{}
	for _, reply := range device.Replies {
		replies[questionOf(reply.Attribute, reply.Modifier, reply.Request)] = reply
	}
	return replies
}

// answer refuses what the device was never asked. One that answered nothing stays silent.
func (r recording) answer(header mad.Header, data []byte) (mad.Status, bool) {
	reply, recorded := r[questionOf(header.Attribute, header.Modifier, data)]
	if !recorded {
		return mad.StatusBadValue, len(r) > 0
	}
	copy(data, reply.Data)
	return reply.Status, true
}

// Replay has each node answer vendor MADs as the captured device of its model did. It returns how many have one.
func (f *Fabric) Replay(devices []capture.Device) (count int) {
	defer f.lock().Unlock()
	for i := range devices {
		replies := recordingOf(&devices[i])
		for _, node := range f.nodes {
			if node.deviceID == devices[i].DeviceID {
				node.device().recording = replies
				count++
			}
		}
	}
	return count
}

// FromCapture returns a fabric with each captured device, called captured1 and so
// on. Its ports have the links that they had, to a made-up switch of its own.
// The origin is a made-up host.
func FromCapture(devices []capture.Device) *Fabric {
	f := newFabric()
	root, host := f.addSwitch("root", len(devices)+1, mad.NDR), f.addHost("host", 1, link4x(mad.NDR))
	cable(host, root)
	for i := range devices {
		device := &devices[i]
		spec := NodeSpec{Name: fmt.Sprint("captured", i+1), Ports: device.Ports}
		if device.Switch {
			spec.Type = mad.NodeSwitch
		}
		node, peer := f.addNode(spec), f.addSwitch(fmt.Sprint("peer", i+1), device.Ports+1, mad.NDR)
		node.deviceID = device.DeviceID
		node.device().recording = recordingOf(device)
		peer.ports[device.Ports+1].connect(root.freePort())
		for _, link := range device.Links {
			near, far := &node.ports[link.Port], &peer.ports[link.Port]
			near.offer = offerUpTo(knownOr(link.Link(), slowLink))
			far.offer = near.offer
			node.noteOffer(near.offer)
			peer.noteOffer(near.offer)
			near.connect(far)
		}
	}
	return f.finish(host)
}
