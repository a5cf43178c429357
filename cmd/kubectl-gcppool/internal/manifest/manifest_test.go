package manifest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	inYAML = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	inJSON = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}`
)

func read(paths []string, recursive bool, stdin string) (found []string, err error) {
	documents, err := Read(paths, recursive, strings.NewReader(stdin))
	for _, d := range documents {
		found = append(found, d.String())
	}
	return found, err
}

func TestReadFindsEachObjectAndItsLine(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(inYAML)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for name, test := range map[string]struct {
		text  string
		lines []string
	}{
		"nothing":           {"# only a comment\n", nil},
		"several documents": {"---\n" + inYAML + "--- # empty\n# comment\n---\n" + inYAML + "---\n", []string{"1", "8"}},
		"Windows text":      {"\ufeff" + strings.ReplaceAll(inYAML+"---\n"+inYAML, "\n", "\r\n"), []string{"1", "5"}},
		"UTF-16":            {utf16, []string{"1"}},
		"a series of JSON":  {inJSON + inJSON, []string{"1", "1"}},
		"JSON after YAML":   {inYAML + "---\n" + inJSON, []string{"1", "5"}},
		"a List":            {"apiVersion: v1\nkind: List\nitems: [" + inJSON + ", " + inJSON + "]", []string{"1", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			for _, line := range test.lines {
				want = append(want, "stdin:"+line+": Secret a")
			}
			NewWithT(t).Expect(read([]string{"-"}, false, test.text)).To(Equal(want))
		})
	}
}

func TestReadErrorsNameTheLineAndQuoteNoValue(t *testing.T) {
	for text, want := range map[string]string{
		inYAML + "---\nkind: Secret\n\tdata: hunter2\n":  "stdin: line 6: ",
		inYAML + "---\ndata: {key: hunter2}\n":           "stdin:5: the object needs both apiVersion and kind",
		inYAML + "---\nhunter2\n":                        "stdin:5: not a Kubernetes object",
		inYAML + "---\ndata: {{ hunter2 }}\n":            "stdin: the document at line 5 has a key that is not text",
		"```yaml\n" + inYAML:                             "stdin: the document at line 1: ",
		inYAML + "--- hunter2\n":                         "stdin:1: the --- that ends this document",
		"{\n\"kind\": \"hunter2\"\n\"apiVersion\": 1}\n": "stdin: line 3: ",
	} {
		_, err := read([]string{"-"}, false, text)
		NewWithT(t).Expect(err).To(MatchError(SatisfyAll(HavePrefix(want), Not(ContainSubstring("hunter2")))))
	}
}

func TestReadTakesFolders(t *testing.T) {
	g := NewWithT(t)
	t.Chdir(t.TempDir())
	g.Expect(os.MkdirAll(filepath.Join("pools", "old"), 0o700)).To(Succeed())
	for _, name := range []string{"a.yaml", "b.json", "README.md", "old/c.yml"} {
		g.Expect(os.WriteFile(filepath.Join("pools", name), []byte(inJSON), 0o600)).To(Succeed())
	}
	g.Expect(read([]string{"pools"}, false, "")).To(HaveExactElements(ContainSubstring("a.yaml:1"), ContainSubstring("b.json:1")))
	g.Expect(read([]string{"pools"}, true, "")).To(HaveLen(3))
	g.Expect(read([]string{"missing.yaml"}, false, "")).Error().To(MatchError(ContainSubstring("missing.yaml")))
}

func TestRefusalsLoseTheirCopyOfTheObject(t *testing.T) {
	refusal := errors.New(`GCPMachinePool "a" is invalid: patch: Invalid value: "{\"value\":\"hunter2\"}": strict decoding error: unknown field "spec.new"`)
	NewWithT(t).Expect(withoutObject(refusal)).To(MatchError(`the API server finds it invalid: strict decoding error: unknown field "spec.new"`))
}

func TestAValueOfTheWrongTypeIsNotQuoted(t *testing.T) {
	g := NewWithT(t)
	documents, err := parse("pool.yaml", strings.NewReader(`{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: GCPMachinePool,
  metadata: {name: a}, spec: {additionalMetadata: [{key: pin, value: 271828}]}}`))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(Applier{}.Rehearse(t.Context(), documents)).Error().To(MatchError(SatisfyAll(
		HavePrefix("pool.yaml:1: GCPMachinePool a: "), ContainSubstring("additionalMetadata.value"), Not(ContainSubstring("271828")))))
}

func TestPatchLeavesTheResourceVersionAlone(t *testing.T) {
	g := NewWithT(t)
	wanted := &unstructured.Unstructured{}
	g.Expect(wanted.UnmarshalJSON([]byte(inJSON))).To(Succeed())
	live := wanted.DeepCopy()
	live.SetResourceVersion("9")
	const exported = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "resourceVersion": "7"}}`
	g.Expect(threeWayPatch(exported, wanted, live)).NotTo(ContainSubstring("resourceVersion"))
}
