package fe

import (
	"errors"

	"pmdaib/internal/analysis"
	"pmdaib/mad"
)

// paStatuses pairs each failure of a query with its status on the wire.
var paStatuses = [...]struct {
	status mad.Status
	cause  error
}{
	{0x0A00, analysis.ErrNotReady},
	{0x0B00, analysis.ErrNoGroup},
	{0x0C00, analysis.ErrNoPort},
	{0x0D00, analysis.ErrNoPartition},
	{0x0E00, analysis.ErrInvalid},
	{0x0F00, analysis.ErrNoImage},
	{0x1000, analysis.ErrNotAvailable},
	{0x1100, analysis.ErrNoAnswer},
	{mad.StatusNoResources, analysis.ErrBusy},
}

// Refusal is an error that the other side reported. It matches its status,
// and the error of package analysis that the status stands for.
type Refusal struct {
	Status mad.Status
	Reason string // only pmdaib gives one
	class  mad.Class
}

func (r *Refusal) Error() string {
	if r.Reason != "" {
		return r.Reason
	}
	return r.Unwrap()[0].Error()
}

func (r *Refusal) Unwrap() []error {
	for _, row := range paStatuses {
		if row.status == r.Status && r.class == classPA {
			return []error{row.cause, r.Status}
		}
	}
	return []error{r.Status}
}

func statusOf(class mad.Class, err error) mad.Status {
	for _, row := range paStatuses {
		if class == classPA && errors.Is(err, row.cause) {
			return row.status
		}
	}
	status := mad.StatusNoResources
	errors.As(err, &status)
	return status
}
