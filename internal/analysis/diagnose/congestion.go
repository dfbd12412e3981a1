package diagnose

// congestion is what the tracker remembers of it from one sweep to the next.
type congestion struct{}

var congestionRule = rule{sight: func(*look) {}}
