package httpd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"

	"pmdaib/internal/pace"
)

const (
	// maxWaitingLogins is how many passwords may wait to be checked.
	maxWaitingLogins = 32
	// restAfterFailure, times the time that the check took, keeps guesses to a fifth of a core.
	restAfterFailure = 4
)

// logins checks passwords. bcrypt is slow by design, so it checks one at a
// time, and a user who has been admitted never waits behind somebody's guesses.
type logins struct {
	// serving ends with the server. A client that hangs up must not cut a rest short.
	serving       context.Context
	waiting, turn chan struct{}
	// admitted holds, by user, a digest of the last password that was right and of its hash.
	admitted sync.Map
}

func newLogins(serving context.Context) *logins {
	return &logins{serving: serving, waiting: make(chan struct{}, maxWaitingLogins), turn: make(chan struct{}, 1)}
}

// admit reports whether a request may go on, and otherwise answers it.
func (l *logins) admit(w http.ResponseWriter, r *http.Request, users map[string]string) bool {
	if len(users) == 0 {
		return true
	}
	if user, password, given := r.BasicAuth(); given {
		if l.remembers(user, users[user], password) {
			return true
		}
		select {
		case l.waiting <- struct{}{}:
			defer func() { <-l.waiting }()
		default:
			Busy(w)
			return false
		}
		if l.check(r, users, user, password) {
			return true
		}
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="pmdaib", charset="UTF-8"`)
	refuse(w, http.StatusUnauthorized, "Give a user and a password from web_config.")
	return false
}

func digest(hash, password string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q%q", hash, password))
}

func (l *logins) remembers(user, hash, password string) bool {
	offered := digest(hash, password)
	known, _ := l.admitted.Load(user)
	return known == offered
}

func (l *logins) check(r *http.Request, users map[string]string, user, password string) bool {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-r.Context().Done():
		return false
	}
	hash, exists := users[user]
	if l.remembers(user, hash, password) { // A browser sends several requests at once.
		return true
	}
	if !exists { // An unknown name takes as long as a known one.
		hash = slices.Min(slices.Collect(maps.Values(users)))
	}
	start := time.Now()
	if bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil && exists {
		l.admitted.Store(user, digest(hash, password))
		return true
	}
	pace.Sleep(l.serving, restAfterFailure*time.Since(start))
	return false
}
