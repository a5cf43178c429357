package sandbox

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child out of order, and ends the child if the sandbox is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
