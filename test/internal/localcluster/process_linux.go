package localcluster

import "syscall"

// dieWithParent leaves nothing running after a test binary is killed.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
