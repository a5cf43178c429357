package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/history"
	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/pools"
	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/preview"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

func (p *plugin) historyCommand() *cobra.Command {
	return p.poolCommand("history", "List a pool's revisions", func(ctx context.Context, pool *expv1.GCPMachinePool) error {
		s, err := pools.Load(ctx, p.client, pool)
		if err != nil {
			return err
		}
		return p.print(history.Of(s))
	})
}

// undoOptions are undo's flags.
type undoOptions struct {
	revision        int64
	dryRun, partial bool
}

// undone is what undo did, or would do.
type undone struct {
	history.Restoration
	DryRun bool `json:"dryRun"`
	// Refused is true when nothing is written, because the restoration is lossy and --partial was not given.
	Refused bool           `json:"refused"`
	Plan    preview.Result `json:"plan"`

	// addsImage is true when the user's files may have no spec.image to overwrite the restored one with.
	addsImage bool
}

func (u undone) String() string {
	var out strings.Builder
	if !u.Refused {
		out.WriteString(u.Plan.String() + "\n")
		if u.FixedImage != "" {
			fmt.Fprintf(&out, "spec.image names %s, because the family may have moved on.\n", u.FixedImage)
		}
		if u.addsImage {
			out.WriteString("spec.image overrides imageFamily, and applying a file without it does not remove it. To use a family again, remove it with kubectl edit.\n")
		}
	}
	for _, gap := range u.NotRestored {
		fmt.Fprintf(&out, "Cannot restore %s (%s).\n", gap.Change, gap.Why)
	}
	for _, field := range u.Discarded {
		fmt.Fprintf(&out, "The value of %s is not in revision %d, and cannot be brought back once it is removed.\n", field, u.Revision)
	}
	extent := ""
	if len(u.NotRestored) > 0 {
		extent = " in part"
	}
	switch {
	case !u.Plan.Changed():
		fmt.Fprintf(&out, "Nothing is left to restore of revision %d.\n", u.Revision)
	case u.Refused:
		fmt.Fprintf(&out, "Nothing was changed. --partial restores revision %d%s all the same; add --dry-run to see the plan first.\n", u.Revision, extent)
	case u.DryRun:
		fmt.Fprintf(&out, "Would restore revision %d%s (dry run).\n", u.Revision, extent)
	default:
		fmt.Fprintf(&out, "Restored revision %d%s. Change your files to match, or the next apply reverts the fields that they set.\n", u.Revision, extent)
	}
	return out.String()
}

func (p *plugin) undoCommand() *cobra.Command {
	var options undoOptions
	cmd := p.poolCommand("undo", "Write an earlier revision back into a pool's spec", func(ctx context.Context, pool *expv1.GCPMachinePool) error {
		if labels.IsTopologyOwned(pool) {
			return errors.New("a ClusterClass manages it and would revert the edit; change the Cluster's topology instead")
		}
		var result undone
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			result, err = p.undo(ctx, client.ObjectKeyFromObject(pool), options)
			return err
		}); err != nil {
			return err
		}
		if err := p.print(result); err != nil || !result.Refused {
			return err
		}
		return errNegative
	})
	cmd.Long = cmd.Short + ".\nIf part of it cannot be restored, or a metadata value would be lost, nothing is written and the exit code is 1."
	cmd.Flags().Int64Var(&options.revision, "to-revision", 0, "The revision to restore; by default the newest earlier one that was good")
	cmd.Flags().BoolVar(&options.partial, "partial", false, "Go ahead even if part of the revision cannot be restored, or a metadata value is lost")
	cmd.Flags().BoolVar(&options.dryRun, "dry-run", false, "Show what would be restored, and change nothing")
	completeFlag(cmd, "to-revision", p.completion(p.revisionNumbers))
	return cmd
}

func (p *plugin) undo(ctx context.Context, key client.ObjectKey, options undoOptions) (result undone, err error) {
	live, err := p.reload(ctx, key)
	if err != nil {
		return result, err
	}
	result.DryRun = options.dryRun
	if result.Restoration, err = history.Restore(live, options.revision); err != nil {
		return result, err
	}
	result.Refused = result.Lossy() && !options.partial
	result.addsImage = result.FixedImage != "" || (live.Pool.Spec.Image == "" && result.Pool.Spec.Image != "")
	next := *live
	next.Pool = result.Pool
	if result.Plan, err = preview.Compare(live, next); err != nil || result.Refused || !result.Plan.Changed() {
		return result, err
	}
	var patchOptions []client.PatchOption
	if options.dryRun {
		patchOptions = append(patchOptions, client.DryRunAll)
	}
	return result, p.client.Patch(ctx, result.Pool, client.MergeFromWithOptions(live.Pool, client.MergeFromWithOptimisticLock{}), patchOptions...)
}
