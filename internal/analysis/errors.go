package analysis

import "errors"

// Why a query fails. Each is returned wrapped, with the particulars.
var (
	ErrNotReady     = errors.New("not ready")
	ErrNoGroup      = errors.New("no such group")
	ErrNoPort       = errors.New("no such port")
	ErrNoPartition  = errors.New("no such partition")
	ErrNoImage      = errors.New("no such image")
	ErrInvalid      = errors.New("invalid query")
	ErrNotAvailable = errors.New("not available")
	ErrNoAnswer     = errors.New("not answered")
	ErrBusy         = errors.New("over the limit")
)
