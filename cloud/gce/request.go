package gce

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/googleapis/gax-go/v2/callctx"
	"google.golang.org/api/iterator"
)

// All returns every item of a list, or an error and no items: a part of a list is never returned.
func All[T any](it interface{ Next() (T, error) }) ([]T, error) {
	var items []T
	for {
		item, err := it.Next()
		if errors.Is(err, iterator.Done) {
			return items, nil
		}
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
}

// WithFields limits the replies to calls made with the returned context to the fields in mask,
// such as "items(name,labels),nextPageToken". A list's mask must keep nextPageToken.
func WithFields(ctx context.Context, mask string) context.Context {
	// A header is the only part of the context that the SDK passes on from a list.
	return callctx.SetHeaders(ctx, callctx.XGoogFieldMaskHeader, mask)
}

// applyFields moves the mask to the query, which is where Compute Engine documents it.
func applyFields(req *http.Request) {
	headers := map[string][]string(req.Header) // The SDK's keys are not canonical, so Header's methods miss them.
	masks := headers[callctx.XGoogFieldMaskHeader]
	if len(masks) == 0 {
		return
	}
	delete(headers, callctx.XGoogFieldMaskHeader)
	query := req.URL.Query()
	query.Set("fields", masks[len(masks)-1])
	req.URL.RawQuery = query.Encode()
}

type emptyListKey struct{}

// WithEmptyList makes a patch sent with the returned context carry the top-level JSON field even if its list is empty.
// The SDK leaves empty lists out, and Compute Engine takes that for no change.
func WithEmptyList(ctx context.Context, field string) context.Context {
	return context.WithValue(ctx, emptyListKey{}, field)
}

func applyEmptyList(req *http.Request) error {
	field, ok := req.Context().Value(emptyListKey{}).(string)
	if !ok || req.Method != http.MethodPatch {
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(req.Body).Decode(&fields); err != nil {
		return fmt.Errorf("decoding the patch: %w", err)
	}
	if fields[field] == nil {
		fields[field] = json.RawMessage("[]")
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return fmt.Errorf("encoding the patch: %w", err)
	}
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.ContentLength = int64(len(body))
	req.Body, err = req.GetBody()
	return err
}
