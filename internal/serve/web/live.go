package web

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
	"pmdaib/mad"
)

const (
	// shortestFrame is how long viewers share one look at the fabric, at least.
	shortestFrame = 500 * time.Millisecond
	// restPerWork keeps any number of viewers to a part of a core.
	restPerWork = 4
	// mostPlaces is how many ports or nodes one request may name.
	mostPlaces = 64
	// mostOfAJob is how many findings of a kind a job's panel has.
	mostOfAJob = 20
	// longestPeriod is in hours, and is longer than any history.
	longestPeriod = 10 * 366 * 24
)

var (
	errNoFabric  = errors.New("it is no collector, since its config has no `fabric` line")
	errNoSuchJob = errors.New("no such job runs now")
)

// Live serves the live page, and the data that it asks for. It only reads what the
// collector has published, and has no goroutine of its own.
type Live struct {
	// frames holds one for each of the collector's fabrics.
	frames  []*frame
	routes  *http.ServeMux
	answers *answers
	// page is the same for every fabric. An open page that is told of another version loads itself again.
	page    *body
	version string
}

// NewLive returns the handler for a collector's fabrics.
func NewLive(sources []Source) *Live {
	l := &Live{routes: http.NewServeMux(), answers: newAnswers(), page: newBody("text/html; charset=utf-8", assemble([]byte("null"), "'self'"))}
	l.version = versionOf(l.page.plain)
	var names []string
	for _, source := range sources {
		names = append(names, source.name())
	}
	for _, source := range sources {
		l.frames = append(l.frames, &frame{source: source, fabrics: names})
	}
	l.routes.HandleFunc("GET /{$}", l.page.send)
	l.routes.HandleFunc("GET /data", l.serveUpdate)
	l.routes.HandleFunc("GET /ends", l.answering(askEnds))
	l.routes.HandleFunc("GET /history", l.answering(askHistory))
	l.routes.HandleFunc("GET /job", l.answering(askJob))
	return l
}

func (l *Live) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	l.routes.ServeHTTP(w, r)
}

func (l *Live) serveUpdate(w http.ResponseWriter, r *http.Request) {
	chosen, err := l.choose(r)
	if err != nil {
		refuse(w, err)
		return
	}
	update, checked, err := chosen.update(r.URL.Query()["have"])
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Pmdaib-Taken", checked.Format(time.RFC3339Nano))
	w.Header().Set("Pmdaib-Page", l.version)
	update.send(w, r)
}

func (s Source) name() string { return s.Admin.Snapshot().Via.String() }

// choose returns the fabric that a request names, or else the first that is not standing by for another.
func (l *Live) choose(r *http.Request) (*frame, error) {
	name := r.URL.Query().Get("fabric")
	index := slices.IndexFunc(l.frames, func(f *frame) bool {
		return f.source.name() == name || name == "" && !f.source.Admin.Snapshot().Standby
	})
	switch {
	case len(l.frames) == 0:
		return nil, errNoFabric
	case index < 0 && name != "":
		return nil, fmt.Errorf("%w: the collector has no fabric via %.64q", analysis.ErrInvalid, name)
	}
	return l.frames[max(index, 0)], nil
}

func refuse(w http.ResponseWriter, err error) {
	code := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, analysis.ErrInvalid):
		code = http.StatusBadRequest
	case errors.Is(err, errNoFabric), errors.Is(err, errNoSuchJob):
		code = http.StatusNotFound
	}
	http.Error(w, err.Error(), code)
}

// answering returns a handler whose answers are rationed and shared.
func (l *Live) answering(ask func(Source, *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		chosen, err := l.choose(r)
		if err != nil {
			refuse(w, err)
			return
		}
		answer, err := l.answers.get(r.Context(), chosen.source, r.URL.RequestURI(), func() (any, error) { return ask(chosen.source, r) })
		if err != nil {
			refuse(w, err)
			return
		}
		answer.send(w, r)
	}
}

func askEnds(source Source, r *http.Request) (any, error) {
	places, err := placesIn(r)
	if err != nil {
		return nil, err
	}
	return endsOf(source.Admin, source.Admin.Snapshot(), places), nil
}

func askHistory(source Source, r *http.Request) (any, error) {
	places, err := placesIn(r)
	if err != nil {
		return nil, err
	}
	hours, err := strconv.Atoi(r.URL.Query().Get("hours"))
	if err != nil || hours < 1 || hours > longestPeriod {
		return nil, fmt.Errorf("%w: hours must be a number from 1 to %d", analysis.ErrInvalid, longestPeriod)
	}
	return source.history(time.Duration(hours)*time.Hour, places), nil
}

// askJob answers only for a job that is listed, since a question about another would go to the scheduler.
func askJob(source Source, r *http.Request) (any, error) {
	id, running := r.URL.Query().Get("id"), source.jobs()
	if running == nil || !slices.ContainsFunc(running.First, func(j Job) bool { return j.ID == id }) {
		return nil, errNoSuchJob
	}
	answer, err := source.Jobs.Health(r.Context(), source.Watcher, jobs.HealthQuestion{Job: id, Question: health.Question{Most: mostOfAJob}})
	if err != nil {
		return nil, err
	}
	return Health{answer.Verdict, abridged(answer.Findings), answer.LeftOut}, nil
}

func placesIn(r *http.Request) (places []fabric.Place, _ error) {
	keys := r.URL.Query()["port"]
	if len(keys) > mostPlaces {
		return nil, fmt.Errorf("%w: the limit is %d ports", analysis.ErrInvalid, mostPlaces)
	}
	for _, key := range keys {
		node, port, _ := strings.Cut(key, ":")
		guid, badGUID := mad.ParseGUID(node)
		number, badNumber := strconv.ParseUint(port, 10, 8)
		if badGUID != nil || badNumber != nil {
			return nil, fmt.Errorf("%w: %.64q is not a port, such as 0x0002c90300001000:7", analysis.ErrInvalid, key)
		}
		places = append(places, fabric.Place{Node: guid, Port: uint8(number)})
	}
	return places, nil
}
