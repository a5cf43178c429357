// Apidocs writes a Markdown reference for the CRDs in a folder.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apidocs CRD_FOLDER OUTPUT_FILE")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(folder, output string) error {
	paths, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if err != nil {
		return err
	}
	kinds := map[string]schema{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.UnmarshalStrict(text, &crd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if len(crd.Spec.Versions) != 1 {
			return fmt.Errorf("%s has %d versions, and the reference describes one", path, len(crd.Spec.Versions))
		}
		kinds[crd.Spec.Names.Kind] = *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	if len(kinds) == 0 {
		return fmt.Errorf("no CRD in %s", folder)
	}
	return os.WriteFile(output, []byte(render(kinds)), 0o644)
}
