package finding

import "time"

// EasedBefore reports whether the finding is of congestion that was over by some
// time. It stays open for a while, but unlike a bad cable it harms no later job.
func (f *Finding) EasedBefore(at time.Time) bool {
	return f.Kind == Congestion && !f.Seen.IsZero() && f.Seen.Before(at)
}
