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

// undone is what undo did, or would do.
type undone struct {
	history.Restoration
	DryRun bool           `json:"dryRun"`
	Plan   preview.Result `json:"plan"`
}

func (u undone) String() string {
	var out strings.Builder
	out.WriteString(u.Plan.String() + "\n")
	if u.FixedImage != "" {
		fmt.Fprintf(&out, "spec.image names %s, because the family may have moved on.\n", u.FixedImage)
	}
	for _, gap := range u.NotRestored {
		fmt.Fprintf(&out, "Cannot restore %s (%s).\n", gap.Change, gap.Why)
	}
	extent := ""
	if len(u.NotRestored) > 0 {
		extent = " in part"
	}
	switch {
	case !u.Plan.Changed():
		fmt.Fprintf(&out, "Nothing is left to restore of revision %d.\n", u.Revision)
	case u.DryRun:
		fmt.Fprintf(&out, "Would restore revision %d%s (dry run).\n", u.Revision, extent)
	default:
		fmt.Fprintf(&out, "Restored revision %d%s. Change your files to match, or the next apply reverts this.\n", u.Revision, extent)
	}
	return out.String()
}

func (p *plugin) undoCommand() *cobra.Command {
	var number int64
	var dryRun bool
	cmd := p.poolCommand("undo", "Write an earlier revision back into a pool's spec", func(ctx context.Context, pool *expv1.GCPMachinePool) error {
		if labels.IsTopologyOwned(pool) {
			return errors.New("a ClusterClass manages it and would revert the edit; change the Cluster's topology instead")
		}
		var result undone
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			result, err = p.undo(ctx, client.ObjectKeyFromObject(pool), number, dryRun)
			return err
		}); err != nil {
			return err
		}
		if err := p.print(result); err != nil || len(result.NotRestored) == 0 {
			return err
		}
		return errNegative
	})
	cmd.Long = cmd.Short + ".\nThe exit code is 1 if part of the revision cannot be restored."
	cmd.Flags().Int64Var(&number, "to-revision", 0, "The revision to restore; by default the newest earlier one that was good")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Show what would be restored, and change nothing")
	completeFlag(cmd, "to-revision", p.completion(p.revisionNumbers))
	return cmd
}

func (p *plugin) undo(ctx context.Context, key client.ObjectKey, number int64, dryRun bool) (result undone, err error) {
	live, err := p.reload(ctx, key)
	if err != nil {
		return result, err
	}
	result.DryRun = dryRun
	if result.Restoration, err = history.Restore(live, number); err != nil {
		return result, err
	}
	next := *live
	next.Pool = result.Pool
	if result.Plan, err = preview.Compare(live, next); err != nil || !result.Plan.Changed() {
		return result, err
	}
	var options []client.PatchOption
	if dryRun {
		options = append(options, client.DryRunAll)
	}
	return result, p.client.Patch(ctx, result.Pool, client.MergeFromWithOptions(live.Pool, client.MergeFromWithOptimisticLock{}), options...)
}
