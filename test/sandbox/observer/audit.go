package observer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// Write is a request for a change that an API server accepted.
type Write struct {
	Time                 time.Time
	Verb, Resource, Name string
	ByManager            bool
}

func (w Write) String() string { return w.Verb + " " + w.Resource + " " + w.Name }

type auditEvent struct {
	Verb      string    `json:"verb"`
	UserAgent string    `json:"userAgent"`
	Received  time.Time `json:"requestReceivedTimestamp"`
	User      struct {
		Username string `json:"username"`
	} `json:"user"`
	Object struct {
		Resource  string `json:"resource"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"objectRef"`
	Response struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
}

// isManager recognises the manager by its user agent or its ServiceAccount.
func isManager(identity string) bool { return strings.Contains(identity, "capg") }

// logTail reads a log from where it ended when observation began.
type logTail struct {
	path   string
	offset int64
}

func tailOf(path string) (*logTail, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return &logTail{path: path, offset: info.Size()}, nil
}

// eachLine visits the complete lines that are new since the last call.
func (t *logTail) eachLine(visit func(line []byte) error) (err error) {
	file, err := os.Open(t.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Seek(t.offset, io.SeekStart); err != nil {
		return err
	}
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		t.offset += int64(len(line))
		if err := visit(line); err != nil {
			return fmt.Errorf("reading %s: %w", t.path, err)
		}
	}
}

// readWrites adds an audit log's new writes to the namespace, and to any Node.
func (h *history) readWrites(audit *logTail, namespace string) error {
	inNamespace, onNode := fmt.Appendf(nil, `"namespace":%q`, namespace), []byte(`"resource":"nodes"`)
	return audit.eachLine(func(line []byte) error {
		if !bytes.Contains(line, inNamespace) && !bytes.Contains(line, onNode) {
			return nil
		}
		var e auditEvent
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		if e.Response.Code < http.StatusMultipleChoices {
			h.writes = append(h.writes, Write{
				Time: e.Received, Verb: e.Verb, Resource: e.Object.Resource, Name: e.Object.Name,
				ByManager: isManager(e.User.Username) || isManager(e.UserAgent),
			})
		}
		return nil
	})
}
