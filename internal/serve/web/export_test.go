package web

import "pmdaib/internal/analysis"

// Capture makes the data of a saved page with the map alone, as an older collector does.
func Capture(admin *analysis.Administrator, about About) (*Snapshot, error) {
	c, err := newCapture(admin, admin.Snapshot(), about)
	if err != nil {
		return nil, err
	}
	c.addCounters()
	return c.Snapshot, nil
}
