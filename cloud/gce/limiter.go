package gce

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	minBackoff = 250 * time.Millisecond

	// maxQueueTime is the longest that a call waits for its turn. Past that it fails,
	// so that one busy project cannot occupy the workers that other projects need.
	maxQueueTime = 2 * time.Second
)

var errHeldBack = &Error{
	Codes:   []string{codeRateLimitExceeded},
	Message: "holding calls back to stay within the project's Compute Engine rate limit",
}

// limiter paces the calls made for one project.
type limiter struct {
	bucket     *rate.Limiter
	maxBackoff time.Duration

	mu        sync.Mutex
	backoff   time.Duration
	heldUntil time.Time
}

func newLimiter(options Options) *limiter {
	return &limiter{bucket: rate.NewLimiter(rate.Limit(options.QPS), options.Burst), maxBackoff: options.MaxBackoff}
}

func (l *limiter) wait(ctx context.Context) error {
	delay, ok := l.reserve(time.Now())
	if !ok {
		return errHeldBack
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reserve returns how long a call must wait, or false if that would be too long.
func (l *limiter) reserve(now time.Time) (time.Duration, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	turn := l.bucket.ReserveN(now, 1)
	delay := max(turn.DelayFrom(now), l.heldUntil.Sub(now))
	if delay > maxQueueTime {
		turn.CancelAt(now)
		return 0, false
	}
	return delay, true
}

// observe doubles the backoff when Compute Engine reports a rate limit, and halves it on a success.
func (l *limiter) observe(err error, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case now.Before(l.heldUntil):
		// The call was already under way when the hold began.
	case IsRateLimited(err):
		l.backoff = min(max(2*l.backoff, minBackoff), l.maxBackoff)
		l.heldUntil = now.Add(l.backoff)
	case err == nil:
		l.backoff /= 2
	}
}
