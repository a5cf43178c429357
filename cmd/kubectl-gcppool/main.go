// Command kubectl-gcppool is a kubectl plugin that previews, follows and undoes changes to machine pools.
package main

import (
	"context"
	"os"
	// Windows name time zones, and a workstation may have no database of them.
	_ "time/tzdata"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
