package sandbox

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const restartDelay = 500 * time.Millisecond

// Manager is a replica of the provider's manager. Like a pod, it is started again whenever it dies.
// Start and Stop must not be called concurrently.
type Manager struct {
	command                       command
	pidFile, readyURL, metricsURL string
	died                          func(error)
	stop                          func()
}

// Log is the path of the replica's output, across restarts.
func (m *Manager) Log() string { return m.command.log }

// Kill ends the replica without warning.
func (m *Manager) Kill() error { return KillManager(m.pidFile) }

// Start runs a stopped replica and waits until it is ready.
func (m *Manager) Start(ctx context.Context) error {
	first, err := m.launch()
	if err != nil {
		return err
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	m.stop = func() {
		close(stopping)
		<-stopped
	}
	go func() {
		defer close(stopped)
		if err := m.supervise(first, stopping); err != nil {
			m.died(err)
		}
	}()
	return first.waitServing(ctx, http.DefaultClient, m.readyURL)
}

// Stop shuts the replica down and keeps it down.
func (m *Manager) Stop() {
	if m.stop != nil {
		m.stop()
		m.stop = nil
	}
}

func (m *Manager) supervise(running *process, stopping <-chan struct{}) (err error) {
	for err == nil {
		select {
		case <-stopping:
			running.stop()
		case <-running.exited:
		}
		select {
		case <-stopping:
			return os.Remove(m.pidFile)
		case <-time.After(restartDelay):
			running, err = m.launch()
		}
	}
	return err
}

func (m *Manager) launch() (*process, error) {
	p, err := m.command.start()
	if err != nil {
		return nil, err
	}
	if err := writeAtomically(m.pidFile, []byte(strconv.Itoa(p.cmd.Process.Pid)+"\n")); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

// KillManager sends SIGKILL to the manager that a pid file names. One that is already dead is no error.
func KillManager(pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// writeAtomically keeps those who poll for a file from reading half of it.
func writeAtomically(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
