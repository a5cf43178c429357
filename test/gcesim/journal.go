package gcesim

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// record is a journal entry that may still be waiting for the Guest to name its pods.
type record struct {
	entry Entry
	// complete is nil, or closed once the pods are known.
	complete chan struct{}
}

// record appends an entry. The caller may fill it in until it releases the lock.
func (c *cloud) record(entry Entry) *Entry {
	entry.Seq, entry.Time = len(c.journal)+1, time.Now().UTC()
	added := &record{entry: entry}
	c.journal = append(c.journal, added)
	return &added.entry
}

// askForPods has the Guest complete the newest entry, and holds back later calls about the VM until it has.
func (c *cloud) askForPods(vm VM) {
	newest := c.journal[len(c.journal)-1]
	newest.complete = make(chan struct{})
	go func() {
		defer close(newest.complete)
		newest.entry.Pods = append([]string{}, c.Guest.EvictablePods(vm)...)
	}()
	c.tellGuest(vm, func(VM) { <-newest.complete })
}

func (c *cloud) serveJournal(w http.ResponseWriter, r *http.Request) {
	project, offset := r.URL.Query().Get("project"), 0
	if given := r.URL.Query().Get("offset"); given != "" {
		var err error
		if offset, err = strconv.Atoi(given); err != nil || offset < 0 {
			asAPIError(invalid("offset", given, "Must be the seq of an entry, or 0.")).write(w)
			return
		}
	}
	var records []*record
	c.locked(func() { records = c.journal[min(offset, len(c.journal)):] })

	w.Header().Set("Content-Type", "application/jsonl")
	lines := json.NewEncoder(w)
	for _, next := range records {
		if project != "" && next.entry.Project != project {
			continue
		}
		if next.complete != nil {
			select {
			case <-next.complete:
			case <-r.Context().Done():
				return
			}
		}
		if lines.Encode(next.entry) != nil {
			return
		}
	}
}
