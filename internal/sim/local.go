package sim

import (
	"slices"

	"pmdaib/internal/device/ibsim"
	"pmdaib/mad"
)

// AnswerLocally turns an SMP or a counter query into the port's reply, in place,
// as an adapter's firmware does for its own driver. No packet travels, so routes,
// partitions and the fabric's faults play no part. It reports false if the node
// ignores the request.
func (p *Port) AnswerLocally(message *[mad.Size]byte) bool {
	defer p.fabric().lock().Unlock()
	var packet ibsim.Packet
	packet.Encode(&mad.Packet{Address: mad.Address{QP: 1}, Data: message[:]})
	header, _ := mad.ParseHeader(message[:])
	p.fabric().load.count(header)
	own := endpoint{port: p.addressee()}
	_, answered := own.answer(own.port, &packet, header)
	*message = *packet.MAD()
	return answered
}

// PKeys returns the port's P_Key table, as its driver reads it.
func (p *Port) PKeys() []uint16 {
	defer p.fabric().lock().Unlock()
	return slices.Clone(p.partitions())
}
