// Package images resolves references to images and image families.
package images

import (
	"context"
	"fmt"
	"strconv"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/cloud/model"
)

// Resolve returns the image that ref names now. gce.IsNotFound recognizes the error for a missing one.
func Resolve(ctx context.Context, c *gce.Clients, ref model.ImageRef) (model.Image, error) {
	var image *computepb.Image
	var err error
	if ref.IsFamily() {
		image, err = c.Images.GetFromFamily(ctx, &computepb.GetFromFamilyImageRequest{Project: ref.Project, Family: ref.Name})
	} else {
		image, err = c.Images.Get(ctx, &computepb.GetImageRequest{Project: ref.Project, Image: ref.Name})
	}
	if err != nil {
		return model.Image{}, fmt.Errorf("resolving image %s: %w", ref, err)
	}
	return model.Image{
		Path:   model.ImageRef{Project: ref.Project, Name: image.GetName()}.String(),
		ID:     strconv.FormatUint(image.GetId(), 10),
		SizeGB: image.GetDiskSizeGb(),
	}, nil
}
