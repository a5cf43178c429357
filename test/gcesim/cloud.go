package gcesim

import (
	"crypto/rand"
	"net/http"
	"slices"
	"sort"
	"sync"
	"time"
)

// cloud is the whole simulated world. One lock guards it; replies are encoded and the Guest is called outside it.
type cloud struct {
	Options
	rootToken string
	closed    chan struct{}

	mu sync.Mutex
	store
	projects map[string]*project
	// images outlives the image resources, as the disks made from them do.
	images map[uint64]Image
	// busy counts unfinished operations by target, and deleting marks the targets that they will remove.
	busy     map[string]int
	deleting map[string]bool
	// running holds a channel for each unfinished operation, closed when it ends.
	running    map[string]chan struct{}
	timers     []timer
	journal    []*record
	faults     []*fault
	keys       map[string]*key
	sessions   map[string]session
	guestCalls map[string]chan struct{}
}

type timer struct {
	due time.Time
	run func()
}

func newCloud(options Options) *cloud {
	c := &cloud{
		Options:    options,
		rootToken:  rand.Text(),
		closed:     make(chan struct{}),
		store:      store{collections: map[string]*collection{}, users: map[string]map[string]bool{}},
		projects:   map[string]*project{},
		images:     map[uint64]Image{},
		busy:       map[string]int{},
		deleting:   map[string]bool{},
		running:    map[string]chan struct{}{},
		keys:       map[string]*key{},
		sessions:   map[string]session{},
		guestCalls: map[string]chan struct{}{},
	}
	c.addProject(DemoProject)
	return c
}

func (c *cloud) handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range routes() {
		mux.HandleFunc(r.verb+" /compute/v1/"+r.pattern, func(w http.ResponseWriter, request *http.Request) {
			c.serve(w, request, r)
		})
	}
	mux.HandleFunc("POST /token", c.serveToken)
	c.addControlRoutes(mux)
	mux.HandleFunc("/", c.serveUnknown)
	return mux
}

func (c *cloud) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
	default:
		close(c.closed)
	}
	c.timers = nil
}

// locked runs f under the lock.
func (c *cloud) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// after runs f under the lock once delay has passed. Timers run in the order of their due times, however late.
func (c *cloud) after(delay time.Duration, f func()) {
	due := time.Now().Add(delay)
	at := sort.Search(len(c.timers), func(i int) bool { return c.timers[i].due.After(due) })
	c.timers = slices.Insert(c.timers, at, timer{due: due, run: f})
	time.AfterFunc(delay, func() { c.locked(c.runDueTimers) })
}

func (c *cloud) runDueTimers() {
	for len(c.timers) > 0 && !c.timers[0].due.After(time.Now()) {
		next := c.timers[0]
		c.timers = c.timers[1:]
		next.run()
	}
}

// tellGuest runs f outside the lock, after the earlier calls about the same VM.
func (c *cloud) tellGuest(vm VM, f func(VM)) {
	earlier, done := c.guestCalls[vm.ProviderID()], make(chan struct{})
	c.guestCalls[vm.ProviderID()] = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		f(vm)
	}()
}
