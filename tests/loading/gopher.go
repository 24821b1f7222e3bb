// Runs its arguments as a command, and ends with that command's status. Go makes the system call itself.
package main

import (
	"os"
	"os/exec"
)

func main() {
	command := exec.Command(os.Args[1], os.Args[2:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	_ = command.Run()
	os.Exit(command.ProcessState.ExitCode())
}
