package manifest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Applier rehearses kubectl apply. It stores nothing.
type Applier struct {
	Client client.Client
	// Namespace is that of objects that name none. With EnforceNamespace, they may name no other.
	Namespace        string
	EnforceNamespace bool
	// These are as kubectl apply's flags.
	ServerSide, ForceConflicts bool
	FieldManager               string
}

// dryRun returns the object that the API server would store. It is untyped, as types would add fields that the file lacks.
// merged is true when the object exists and has no record of an earlier apply, so that no field is removed from it.
func (a Applier) dryRun(ctx context.Context, d Document) (result *unstructured.Unstructured, merged bool, err error) {
	wanted := &unstructured.Unstructured{}
	if err := wanted.UnmarshalJSON(d.raw); err != nil {
		return nil, false, err
	}
	wanted.SetNamespace(d.Namespace)
	// An exported object is out of date with the next write to its status.
	wanted.SetResourceVersion("")
	owner, strict := client.FieldOwner(a.FieldManager), client.FieldValidation(metav1.FieldValidationStrict)
	if a.ServerSide {
		options := []client.ApplyOption{client.DryRunAll, owner}
		if a.ForceConflicts {
			options = append(options, client.ForceOwnership)
		}
		return wanted, false, a.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(wanted), options...)
	}

	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(d.GroupVersionKind())
	if err := a.Client.Get(ctx, client.ObjectKeyFromObject(wanted), live); apierrors.IsNotFound(err) {
		return wanted, false, a.Client.Create(ctx, wanted, client.DryRunAll, owner, strict)
	} else if err != nil {
		return nil, false, err
	}
	lastApplied := live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	patch, err := threeWayPatch(lastApplied, wanted, live)
	if err != nil {
		return nil, false, err
	}
	return live, lastApplied == "", a.Client.Patch(ctx, live, client.RawPatch(types.MergePatchType, patch), client.DryRunAll, owner, strict)
}

func threeWayPatch(lastApplied string, wanted, live *unstructured.Unstructured) ([]byte, error) {
	// kubectl always sends annotations, so dropping the last one from a file does not remove those that others set.
	if wanted.GetAnnotations() == nil {
		wanted.SetAnnotations(map[string]string{})
	}
	// Otherwise the patch would remove a resourceVersion that was applied with an exported object, and be refused.
	wanted.SetResourceVersion(live.GetResourceVersion())
	modified, modifiedErr := wanted.MarshalJSON()
	current, currentErr := live.MarshalJSON()
	if err := errors.Join(modifiedErr, currentErr); err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(lastApplied), modified, current)
	if err != nil {
		// The library's error quotes the objects.
		return nil, errors.New("it cannot be merged with its annotation " + corev1.LastAppliedConfigAnnotation)
	}
	return patch, nil
}

// withoutObject drops the copy of the object that the API server puts in some refusals.
func withoutObject(err error) error {
	const marker = "patch: Invalid value: "
	_, rest, found := strings.Cut(err.Error(), marker)
	if !found {
		return err
	}
	quoted, quoteErr := strconv.QuotedPrefix(rest)
	if quoteErr != nil {
		return errors.New("the API server finds it invalid")
	}
	return fmt.Errorf("the API server finds it invalid%s", rest[len(quoted):])
}
