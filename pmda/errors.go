package pmda

import (
	"errors"
	"fmt"
	"syscall"

	"pmdaib/internal/pcp/pdu"
)

// Error is one of PCP's negative error codes.
//
// When a [Handler] returns an error that wraps an Error or a [syscall.Errno],
// the client gets that code, and otherwise ErrGeneric. Codes by which pmcd
// judges the link to the agent, such as PCP's own timeout, become ErrAgain.
type Error int32

// The codes that an agent has use for, named after PM_ERR_*.
const (
	ErrGeneric    Error = -12345
	ErrText       Error = -12349
	ErrAppVersion Error = -12350
	ErrValue      Error = -12351
	ErrName       Error = -12357
	ErrPMID       Error = -12358
	ErrInDom      Error = -12359
	ErrInstance   Error = -12360
	ErrProfile    Error = -12365
	ErrPermission Error = -12387
	ErrAgain      Error = -12389
	ErrType       Error = -12397
	ErrBadStore   Error = -12400
	ErrTooBig     Error = -12444
)

// The codes that have a meaning of their own between pmcd and an agent.
const (
	errTimeout      Error = -12353
	errIPC          Error = -12366
	errNotConnected Error = -12391
	errReady        Error = -13393
	errNotReady     Error = -13394
	errBrokenPipe         = -Error(syscall.EPIPE)
)

var errorTexts = [...]struct {
	code Error
	text string
}{
	{ErrGeneric, "request failed"},
	{ErrText, "no help text"},
	{ErrAppVersion, "metric not supported here"},
	{ErrValue, "no value"},
	{ErrName, "unknown or illegal name"},
	{ErrPMID, "unknown metric"},
	{ErrInDom, "unknown instance domain"},
	{ErrInstance, "unknown instance"},
	{ErrProfile, "unusable instance profile"},
	{ErrPermission, "permission denied"},
	{ErrAgain, "not available now; try again"},
	{ErrType, "wrong type of value"},
	{ErrBadStore, "value cannot be stored"},
	{ErrTooBig, "too big"},
}

func (e Error) Error() string {
	for _, known := range errorTexts {
		if known.code == e {
			return known.text
		}
	}
	return fmt.Sprintf("PCP error %d", int32(e))
}

// codeFor returns the code that is safe to send for err.
func codeFor(err error) Error {
	code := ErrGeneric
	if e, ok := errors.AsType[Error](err); ok && e < 0 {
		code = e
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != 0 {
		code = -Error(errno)
	} else if errors.Is(err, pdu.ErrType) {
		code = ErrType
	}
	switch code {
	case errTimeout, errIPC, errReady, errNotReady, errBrokenPipe:
		return ErrAgain
	default:
		return code
	}
}
