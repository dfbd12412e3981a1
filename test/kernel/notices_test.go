package kernel

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/mad"
	"pmdaib/umad"
)

// testNotices plays the SA on the same port. The kernel hands it the answer only if that matches its Report.
func testNotices(t *testing.T) {
	options := umad.Options{Classes: []mad.Class{mad.ClassSA}, GID: &ownGID, Reports: true}
	port, err := umad.Open(umadPath, options)
	require.NoError(t, err)
	noticed := make(chan mad.Notice, 1)
	client := mad.NewClient(port, mad.Options{Noticed: func(notice mad.Notice) { noticed <- notice }})
	defer client.Close()
	_, err = umad.Open(umadPath, options)
	require.ErrorIs(t, err, unix.EINVAL, "one program on a port gets the Reports")

	sa, report := open(t), queries(7, 1)
	mad.Header{Class: mad.ClassSA, Method: mad.MethodReport, TID: 7, Attribute: mad.AttrNotice}.Put(report[0].Data)
	copy(report[0].Data[mad.SADataOffset:], []byte{0x81, 0, 0, 2, 0, 128, 0, 1, 0, 0, 0, 9})
	send(t, sa, report)
	answered, _ := receive(t, sa, 1)
	require.Equal(t, []int{7}, answered)
	assert.Equal(t, mad.Notice{Trap: mad.TrapLinkChanged, LID: 9}, <-noticed)
}
