package chaos

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// tap stands between the manager and its servers. It holds the reply to a write while a tripwire acts,
// so that a manager killed there has made the write and cannot have learnt of it.
type tap struct {
	// unanswered counts the manager's requests to the workload cluster that could not be delivered.
	unanswered atomic.Int64

	mu    sync.Mutex
	wires []*tripwire
	seen  sets.Set[write]
}

// tripwire acts once, at the first write of a kind.
type tripwire struct {
	write write
	// refuses answers the write with an error instead of passing it on.
	refuses bool
	// act runs once the write has been accepted. The manager gets the reply unless losesReply is set.
	act        func()
	losesReply bool

	taken   bool
	tripped atomic.Bool
}

func (t *tap) add(wire *tripwire) *tripwire {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wires = append(t.wires, wire)
	return wire
}

// take notes a write, and returns the tripwire that waits for it, if any.
func (t *tap) take(w write, refusing bool) *tripwire {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w == "" {
		return nil
	}
	t.seen.Insert(w)
	for _, wire := range t.wires {
		if wire.write == w && wire.refuses == refusing && !wire.taken {
			wire.taken = true
			return wire
		}
	}
	return nil
}

// writes returns the kinds that the manager has sent since the last call.
func (t *tap) writes() sets.Set[write] {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := t.seen
	t.seen = sets.New[write]()
	return seen
}

var (
	errReplyLost = errors.New("the reply is lost")
	// Connections that break are the point here.
	quiet = log.New(io.Discard, "", 0)
)

// listen serves a proxy for target on loopback until ctx ends, and returns its URL and PEM certificate.
func (t *tap) listen(ctx context.Context, target *url.URL, transport http.RoundTripper, undelivered func()) (address string, ca []byte) {
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		ModifyResponse: t.onReply,
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) {
			if byManager(r) && r.Context().Err() == nil && !errors.Is(err, errReplyLost) {
				undelivered()
			}
			panic(http.ErrAbortHandler)
		},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind := writeOf(r)
		if wire := t.take(kind, true); wire != nil {
			wire.tripped.Store(true)
			http.Error(w, "injected fault", http.StatusInternalServerError)
			return
		}
		if kind != "" {
			// A write that has been sent outlives its sender.
			r = r.WithContext(ctx)
		}
		proxy.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	context.AfterFunc(ctx, func() { _ = server.Config.Close() }) // Nothing waits for the outcome.
	return server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func (t *tap) onReply(reply *http.Response) error {
	if reply.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	wire := t.take(writeOf(reply.Request), false)
	if wire == nil {
		return nil
	}
	if wire.act != nil {
		wire.act()
	}
	wire.tripped.Store(true)
	if wire.losesReply {
		return errReplyLost
	}
	return nil
}

// reroute returns a kubeconfig that reaches the same API server, as the same user, through the tap.
func (t *tap) reroute(ctx context.Context, kubeconfig []byte, undelivered func()) ([]byte, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	target, urlErr := url.Parse(cluster.Server)
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData}})
	if err := errors.Join(urlErr, err); err != nil {
		return nil, err
	}
	cluster.Server, cluster.CertificateAuthorityData = t.listen(ctx, target, transport, undelivered)
	return clientcmd.Write(*config)
}

// byManager tells the manager from core, which uses the same kubeconfig for the workload cluster.
func byManager(r *http.Request) bool { return strings.Contains(r.UserAgent(), "capg-pools") }
