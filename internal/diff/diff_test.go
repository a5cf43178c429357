package diff

import (
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
)

func TestComparisons(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Maps("labels", map[string]string{"same": "1", "extra": "", "changed": "a"}, map[string]string{"same": "1", "missing": "", "changed": "b"})).To(Equal([]Change{
		{"labels.changed", "a", "b"}, {"labels.extra", "", Absent}, {"labels.missing", Absent, ""},
	}))
	g.Expect(Maps("labels", nil, map[string]string{})).To(BeEmpty())
	g.Expect(Sets("tags", []string{"b", "a", "a"}, []string{"a", "b"})).To(BeEmpty())
	g.Expect(Sets("tags", []string{"b", "a"}, nil)).To(Equal([]Change{{"tags", "a,b", ""}}))
}

func TestText(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Secret("metadata.ssh-keys").String()).To(Equal("metadata.ssh-keys: changed"))
	g.Expect(Change{"description", "", "a\nb"}.String()).To(Equal(`description: "" -> "a\nb"`))
	g.Expect(Summary(slices.Repeat([]Change{{"f", "1", "2"}}, 10))).To(Equal("f, f, f, f, f, f, f, f and 2 more"))
}

func TestOnceLogsEachChangeOnce(t *testing.T) {
	g := NewWithT(t)
	var lines []string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	var once Once
	for _, step := range []struct {
		resource, actual string
		lines            int
	}{{"a", "red", 1}, {"a", "red", 1}, {"b", "red", 2}, {"a", "green", 3}, {"a", "blue", 3}, {"a", "green", 4}} {
		once.Log(ctx, step.resource, Value("team", step.actual, "blue"))
		g.Expect(lines).To(HaveLen(step.lines), "after %+v", step)
	}
	g.Expect(lines).To(HaveEach(And(ContainSubstring("team"), Not(ContainSubstring("blue")))), "values need level 4")
}
