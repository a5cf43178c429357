package controllers

import (
	"context"
	"errors"
	"time"

	"github.com/capg-pools/capg-pools/cloud/gce"
)

const (
	minBackoff = time.Second
	maxBackoff = 30 * time.Second
	// firstPoll is when an operation is first read. Each later read waits half as long again, up to lastPoll.
	firstPoll = 250 * time.Millisecond
	lastPoll  = 10 * time.Second
)

// backoff spaces the tries of something that fails. The zero value allows a try now.
type backoff struct {
	// err is the last failure.
	err   error
	next  time.Time
	delay time.Duration
}

// fail records a failure, and returns the time of the next try.
func (b *backoff) fail(now time.Time, err error) time.Time {
	b.err = err
	b.delay = min(max(2*b.delay, minBackoff), maxBackoff)
	b.next = now.Add(b.delay)
	return b.next
}

// write is one change in Compute.
type write struct {
	start func() (gce.Operation, error)
	// finished, if set, is called with the write's outcome, perhaps in a later pass. It may turn an error into nil.
	finished func(error) error
}

// errNothingToDo is what a write's start returns when it finds the change made already.
var errNothingToDo = errors.New("nothing to do")

// task is a write that is under way or has failed.
type task struct {
	// op is nil between tries.
	op        *gce.Operation
	finished  func(error) error
	nextPoll  time.Time
	pollDelay time.Duration
	retry     backoff
}

// busy reports whether the write under key has been accepted and is not yet known to be over.
func (p *pass) busy(key string) bool {
	t := p.memory.tasks[key]
	return t != nil && t.op != nil
}

// pursue starts a write unless one under the same key is under way or backing off. It never waits:
// followTasks reads the operation in later passes. It returns the last failure under that key.
func (p *pass) pursue(key string, w write) error {
	p.pursued.Insert(key)
	t := entry(p.memory.tasks, key)
	if t.op != nil || !p.due(t.retry.next) {
		return t.retry.err
	}
	t.finished = w.finished
	op, err := w.start()
	if err != nil {
		p.finish(key, err)
		return t.retry.err
	}
	t.op, t.pollDelay, t.nextPoll = &op, firstPoll, time.Now().Add(firstPoll)
	p.wakeAt(t.nextPoll)
	return t.retry.err
}

// followTasks reads the operations that are due.
func (p *pass) followTasks(ctx context.Context) {
	for key, t := range p.memory.tasks {
		if t.op == nil || !p.due(t.nextPoll) {
			continue
		}
		done, err := p.compute.Outcome(ctx, *t.op)
		if done {
			p.finish(key, err)
			continue
		}
		if err != nil {
			p.cloudProblem(err, "following the change to %s", key)
		}
		t.pollDelay = min(t.pollDelay*3/2, lastPoll)
		t.nextPoll = p.Now.Add(t.pollDelay)
		p.wakeAt(t.nextPoll)
	}
}

func (p *pass) finish(key string, err error) {
	t := p.memory.tasks[key]
	t.op = nil
	if t.finished != nil {
		err = t.finished(err)
	}
	if err != nil && !errors.Is(err, errNothingToDo) {
		p.wakeAt(t.retry.fail(p.Now, err))
		p.memory.unsureUntil = time.Now().Add(quietPeriod)
		return
	}
	t.retry.err = nil
	delete(p.memory.tasks, key)
	p.wakeIn(0)
}

// dropIdleTasks forgets failed writes that this pass no longer wanted.
func (p *pass) dropIdleTasks() {
	for key, t := range p.memory.tasks {
		if t.op == nil && !p.pursued.Has(key) {
			delete(p.memory.tasks, key)
		}
	}
}
