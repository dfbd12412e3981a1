package relay

import (
	"errors"
	"fmt"
	"slices"

	"pmdaib/mad"
)

// Each of these makes the relay drop a packet.
var (
	ErrLength    = errors.New("wrong length")
	ErrQP        = errors.New("wrong QP")
	ErrQKey      = errors.New("wrong Q_Key")
	ErrPKeyIndex = errors.New("wrong P_Key index")
	ErrLID       = errors.New("wrong LID")
)

const (
	fullMember    = 0x8000
	limitedMember = 0x7fff // This is the management partition's key, without fullMember.
)

// managementIndex returns where the key of the management partition stands, or -1.
func (t *pKeyTable) managementIndex() int {
	return slices.IndexFunc(t[:], func(key uint16) bool { return key&^fullMember == limitedMember })
}

// check finds the mistakes in a packet for which hardware would drop it, though
// the simulator would let them pass.
func check(packet *frame, pKeys *pKeyTable) error {
	class := packet.header().Class
	qp := uint32(1)
	if class.IsSMP() {
		qp = 0
	}
	switch directed := class == mad.ClassDirectedSMP; {
	case packet.length != mad.Size:
		return fmt.Errorf("%w: %d bytes", ErrLength, packet.length)
	case packet.localQP != qp || packet.remoteQP != qp:
		return fmt.Errorf("%w: class %#x from QP%d to QP%d", ErrQP, class, packet.localQP, packet.remoteQP)
	case directed && packet.remoteLID != mad.PermissiveLID, !directed && !packet.remoteLID.Assigned():
		return fmt.Errorf("%w: class %#x to LID %#x", ErrLID, class, packet.remoteLID)
	case class.IsSMP():
		// QP0 checks neither key.
		return nil
	case packet.qKey != mad.DefaultQKey:
		return fmt.Errorf("%w: %#x", ErrQKey, packet.qKey)
	case int(packet.pKeyIndex) != pKeys.managementIndex():
		// The management partition is the only one that every node can be expected to share.
		return fmt.Errorf("%w: %d", ErrPKeyIndex, packet.pKeyIndex)
	}
	return nil
}
