package egress

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

const (
	// cargoConfig is the file of a sparse index that names the registry's download host.
	cargoConfig  = "config.json"
	probeTimeout = 5 * time.Second
	maxDeclared  = 32
)

// declared holds the hosts that registries themselves send downloads to.
type declared struct {
	mu        sync.Mutex
	downloads []wire.Destination
	probed    time.Time // when the remaining probes last failed
}

// A fetcher gets a registry's URL without following redirects. It returns the body's beginning.
type fetcher func(*url.URL) (*http.Response, []byte, error)

// declares reports whether a registry sends downloads to target. The registries are asked only
// now, when a task wants a host that nothing else covers.
func (s *settings) declares(target wire.Destination, fetch fetcher) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.downloads, target) && time.Since(s.probed) > retryAfter {
		found := make([]*url.URL, len(s.probes))
		var wg panics.WaitGroup
		for i, u := range s.probes {
			wg.Go(func() {
				var err error
				found[i], err = probe(u, fetch)
				if err == nil {
					s.probes[i] = nil
				}
			})
		}
		wg.Wait()
		s.probes = slices.DeleteFunc(s.probes, func(u *url.URL) bool { return u == nil })
		s.probed = time.Now()
		for _, u := range found {
			s.add(u)
		}
	}
	return slices.Contains(s.downloads, target)
}

// probe returns the download URL that a registry gives at u, or nil if it gives none.
func probe(u *url.URL, fetch fetcher) (*url.URL, error) {
	resp, body, err := fetch(u) //nolint:bodyclose // The fetcher has closed it.
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusInternalServerError {
		return nil, errors.New(resp.Status)
	}
	var config struct{ DL string }
	if path.Base(u.Path) == cargoConfig && json.Unmarshal(body, &config) == nil {
		return url.Parse(config.DL)
	}
	return redirect(resp), nil
}

func redirect(resp *http.Response) *url.URL {
	if u, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return u
	}
	return nil
}

// noteRedirect records the host that a registry redirects to. The proxy sees such answers only over plain HTTP.
func (s *settings) noteRedirect(from wire.Destination, resp *http.Response) {
	if u := redirect(resp); u != nil && s != nil && slices.Contains(s.hosts, from) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.add(u)
	}
}

func (d *declared) add(u *url.URL) {
	if u == nil || len(d.downloads) == maxDeclared {
		return
	}
	if target, err := targetOf(u); err == nil && !slices.Contains(d.downloads, target) {
		d.downloads = append(d.downloads, target)
	}
}

// fetch is the proxy's [fetcher]. The answer is cached for other executions, so it does not end
// with this one.
func (p *Proxy) fetch(u *url.URL) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	target, err := targetOf(u)
	if err != nil {
		return nil, nil, err
	}
	rt, err := p.plan(ctx, target, false)
	if err != nil {
		return nil, nil, err
	}
	transport := p.newTransport()
	defer transport.CloseIdleConnections()
	req := &http.Request{URL: u, Header: http.Header{}}
	resp, err := transport.RoundTrip(req.WithContext(context.WithValue(ctx, routeKey{}, rt)))
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 4096))
	return resp, body, err
}
