package harness

import (
	"slices"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/onsi/gomega"
)

// Templates names the instance templates that are named as the pool's are.
func (p *Pool) Templates() []string {
	p.c.t.Helper()
	state := p.State()
	return slices.DeleteFunc(p.c.Cloud().Templates, func(name string) bool { return !state.OwnsName(name) })
}

// WaitGroupsHoldToken waits until every group's template has the current join token of the pool's KubeadmConfig.
func (p *Pool) WaitGroupsHoldToken() {
	p.c.t.Helper()
	templates := Google(p.c, compute.NewInstanceTemplatesRESTClient)
	p.c.Eventually(func(g gomega.Gomega) {
		groups := p.Groups()
		g.Expect(groups).NotTo(gomega.BeEmpty())
		for _, group := range groups {
			template, err := templates.Get(p.c.Ctx, &computepb.GetInstanceTemplateRequest{Project: p.c.Project, InstanceTemplate: group.Template})
			g.Expect(err).NotTo(gomega.HaveOccurred())
			var userData string
			for _, item := range template.GetProperties().GetMetadata().GetItems() {
				if item.GetKey() == "user-data" {
					userData = item.GetValue()
				}
			}
			g.Expect(userData).To(gomega.ContainSubstring(p.Token()), "template %s of group %s", group.Template, group.Name)
		}
	}).Should(gomega.Succeed())
}

// RenewToken rotates the join token, waits until the groups have the new one, and expires the old one.
func (p *Pool) RenewToken() {
	p.c.t.Helper()
	old := p.RotateToken()
	p.WaitGroupsHoldToken()
	p.c.ExpireToken(old)
}
