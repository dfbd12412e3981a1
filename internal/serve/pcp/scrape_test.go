package pcp

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"pmdaib/internal/metrics"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
)

func TestScrapesTakeTurnsAndOnlySoManyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Log: zap.NewNop()}
		monitor := readtest.NewMachine(t, sim.Small().Origin()).Start().Monitor
		s := newScraper(&Agent{options: options, monitor: monitor, queries: &queries{}}, time.Second)
		s.host.Store(&hostReading{metrics.HostSeries{}, time.Now()})
		status := func() int {
			answer := httptest.NewRecorder()
			s.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
			return answer.Code
		}

		s.turn <- struct{}{}
		var waiting sync.WaitGroup
		for range maxScrapes {
			waiting.Go(func() { assert.Equal(t, http.StatusOK, status()) })
		}
		synctest.Wait()
		assert.Equal(t, http.StatusServiceUnavailable, status())
		<-s.turn
		waiting.Wait()
		assert.Equal(t, http.StatusOK, status())
	})
}
