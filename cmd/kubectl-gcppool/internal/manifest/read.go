// Package manifest reads the files that users apply, and finds out what the API server would make of them.
// Its errors never quote an object, which may hold secrets.
package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Document is one object in a file.
type Document struct {
	metav1.PartialObjectMetadata
	// Position is FILE:LINE of the YAML document that holds the object.
	Position string

	raw json.RawMessage
}

// String names the object and where it was found.
func (d Document) String() string { return d.Position + ": " + d.Kind + " " + d.Name }

// Read returns the objects in files and folders. The path "-" is stdin.
func Read(paths []string, recursive bool, stdin io.Reader) ([]Document, error) {
	var documents []Document
	add := func(name string, r io.Reader) error {
		found, err := parse(name, r)
		documents = append(documents, found...)
		return err
	}
	for _, root := range paths {
		if root == "-" {
			if err := add("stdin", stdin); err != nil {
				return nil, err
			}
			continue
		}
		files, err := expand(root, recursive)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			if err := add(file, bytes.NewReader(data)); err != nil {
				return nil, err
			}
		}
	}
	return documents, nil
}

func expand(root string, recursive bool) (files []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, nil //nolint:nilerr // Reading the file reports it.
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir() && path != "." && !recursive:
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(path)):
			files = append(files, filepath.Join(root, path))
		}
		return nil
	})
	return files, err
}

func parse(name string, r io.Reader) ([]Document, error) {
	reader := yaml.NewYAMLReader(bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))))
	var documents []Document
	for start := 1; ; {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		position := fmt.Sprintf("%s:%d", name, start)
		if _, badSeparator := errors.AsType[yaml.YAMLSyntaxError](err); badSeparator {
			return nil, fmt.Errorf("%s: the --- that ends this document has more on its line", position)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values, err := decode(text, start)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if documents, err = appendObjects(documents, position, values); err != nil {
			return nil, fmt.Errorf("%s: %w", position, err)
		}
		start += bytes.Count(text, []byte("\n")) + 1
	}
}

// decode returns one YAML document, or a series of JSON values, as JSON.
func decode(text []byte, start int) ([]json.RawMessage, error) {
	// With the lines before its start left blank, the parser's line numbers are the file's.
	text = append(bytes.Repeat([]byte("\n"), start-1), text...)
	var values []json.RawMessage
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)); ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		syntax, badJSON := errors.AsType[yaml.JSONSyntaxError](err)
		switch {
		case errors.Is(err, io.EOF):
			return values, nil
		case badJSON:
			return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")), syntax.Err)
		case err != nil && strings.Contains(err.Error(), " map key"):
			return nil, fmt.Errorf("the document at line %d has a key that is not text; is it a template that has not been rendered?", start)
		case err != nil:
			message := strings.TrimPrefix(err.Error(), "error converting YAML to JSON: yaml: ")
			if !strings.HasPrefix(message, "line ") {
				message = fmt.Sprintf("the document at line %d: %s", start, message)
			}
			return nil, errors.New(message)
		case len(value) > 0 && string(value) != "null":
			values = append(values, value)
		}
	}
}

// appendObjects adds values to documents, with lists unpacked.
func appendObjects(documents []Document, position string, values []json.RawMessage) ([]Document, error) {
	for _, value := range values {
		var object struct {
			metav1.PartialObjectMetadata `json:",inline"`
			Items                        []json.RawMessage `json:"items"`
		}
		if !yaml.IsJSONBuffer(value) {
			return nil, errors.New("not a Kubernetes object")
		}
		err := utiljson.Unmarshal(value, &object)
		switch {
		case err != nil:
			return nil, err
		case object.Kind == "" || object.APIVersion == "":
			return nil, errors.New("the object needs both apiVersion and kind")
		case strings.HasSuffix(object.Kind, "List") && object.Name == "":
			if documents, err = appendObjects(documents, position, object.Items); err != nil {
				return nil, err
			}
		default:
			documents = append(documents, Document{PartialObjectMetadata: object.PartialObjectMetadata, Position: position, raw: value})
		}
	}
	return documents, nil
}
