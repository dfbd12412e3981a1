package relay

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/mad"
)

// The kernel pads each MAD and sets its Q_Key, so no test in the guest can make those mistakes.
func TestCheckFindsEachMistake(t *testing.T) {
	pKeys := &pKeyTable{0x8012, 0xffff}
	right := map[mad.Class]frame{
		mad.ClassPMA:         {length: mad.Size, localQP: 1, remoteQP: 1, qKey: mad.DefaultQKey, remoteLID: 5, pKeyIndex: 1},
		mad.ClassSMP:         {length: mad.Size, remoteLID: 5},
		mad.ClassDirectedSMP: {length: mad.Size, remoteLID: mad.PermissiveLID},
	}
	for name, test := range map[string]struct {
		class mad.Class
		spoil func(*frame)
		want  error
	}{
		"a short packet":              {mad.ClassPMA, func(f *frame) { f.length-- }, ErrLength},
		"a long packet":               {mad.ClassSMP, func(f *frame) { f.length++ }, ErrLength},
		"a query to QP0":              {mad.ClassPMA, func(f *frame) { f.remoteQP = 0 }, ErrQP},
		"an SMP to QP1":               {mad.ClassSMP, func(f *frame) { f.remoteQP = 1 }, ErrQP},
		"an SMP from QP1":             {mad.ClassSMP, func(f *frame) { f.localQP = 1 }, ErrQP},
		"no Q_Key":                    {mad.ClassPMA, func(f *frame) { f.qKey = 0 }, ErrQKey},
		"another partition":           {mad.ClassPMA, func(f *frame) { f.pKeyIndex = 0 }, ErrPKeyIndex},
		"an index beyond the table":   {mad.ClassPMA, func(f *frame) { f.pKeyIndex = 0xffff }, ErrPKeyIndex},
		"LID 0":                       {mad.ClassPMA, func(f *frame) { f.remoteLID = 0 }, ErrLID},
		"the permissive LID":          {mad.ClassSMP, func(f *frame) { f.remoteLID = mad.PermissiveLID }, ErrLID},
		"a directed route with a LID": {mad.ClassDirectedSMP, func(f *frame) { f.remoteLID = 5 }, ErrLID},
	} {
		packet := right[test.class]
		mad.Header{Class: test.class, Method: mad.MethodGet}.Put(packet.mad[:])
		assert.NoError(t, check(&packet, pKeys), name)
		test.spoil(&packet)
		assert.ErrorIs(t, check(&packet, pKeys), test.want, name)
	}
}
