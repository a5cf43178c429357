package gcesim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// wireField is a field of a compute/v1 struct that has a JSON name.
type wireField struct {
	name   string
	goName string
	index  int
	quoted bool
}

type wireType struct {
	fields []wireField
	byName map[string]wireField
	// force is the index of ForceSendFields, or -1.
	force int
}

var wireTypes sync.Map

func wireTypeOf(t reflect.Type) *wireType {
	if known, ok := wireTypes.Load(t); ok {
		return known.(*wireType)
	}
	w := &wireType{byName: map[string]wireField{}, force: -1}
	for i := range t.NumField() {
		goName := t.Field(i).Name
		name, options, _ := strings.Cut(t.Field(i).Tag.Get("json"), ",")
		if goName == "ForceSendFields" {
			w.force = i
		}
		if name != "" && name != "-" {
			field := wireField{name: name, goName: goName, index: i, quoted: strings.HasSuffix(options, "string")}
			w.fields = append(w.fields, field)
			w.byName[name] = field
		}
	}
	wireTypes.Store(t, w)
	return w
}

// member returns the type that a JSON name selects inside t, looking through pointers and lists.
func member(t reflect.Type, name string) (reflect.Type, bool) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() == reflect.Map {
		return t.Elem(), true
	}
	if t.Kind() == reflect.Struct {
		if field, ok := wireTypeOf(t).byName[name]; ok {
			return t.Field(field.index).Type, true
		}
	}
	return nil, false
}

// decode reads a request body. It refuses unknown fields and keeps explicit zeros, in ForceSendFields.
func decode[T any](body []byte) (*T, error) {
	value := new(T)
	if len(bytes.TrimSpace(body)) == 0 {
		return value, nil
	}
	var tree any
	for _, into := range []any{value, &tree} {
		if err := json.Unmarshal(body, into); err != nil {
			return nil, failure(http.StatusBadRequest, "parseError", "Invalid JSON payload received. %v", err)
		}
	}
	return value, compareTree(reflect.ValueOf(value), tree, "resource")
}

func compareTree(v reflect.Value, tree any, at string) error {
	v = reflect.Indirect(v)
	switch node := tree.(type) {
	case []any:
		for i := 0; v.Kind() == reflect.Slice && i < min(v.Len(), len(node)); i++ {
			if node[i] == nil {
				return invalid(at, "null", "A list cannot hold null.")
			}
			if err := compareTree(v.Index(i), node[i], fmt.Sprintf("%s[%d]", at, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		if v.Kind() != reflect.Struct {
			return nil
		}
		w := wireTypeOf(v.Type())
		for name, child := range node {
			field, ok := w.byName[name]
			if !ok {
				return failure(http.StatusBadRequest, "invalid",
					"Invalid JSON payload received. Unknown name %q at '%s': Cannot find field.", name, at)
			}
			if child != nil && v.Field(field.index).IsZero() && w.force >= 0 {
				v.Field(w.force).Set(reflect.Append(v.Field(w.force), reflect.ValueOf(field.goName)))
			}
			if err := compareTree(v.Field(field.index), child, at+"."+name); err != nil {
				return err
			}
		}
	}
	return nil
}

// encode writes the part of a compute/v1 value that keep selects. Unlike the types' own MarshalJSON,
// it passes over the data once, which matters for lists of instances that each hold bootstrap data.
func encode(value any, keep mask) []byte {
	return appendValue(nil, reflect.ValueOf(value), keep, false)
}

func appendValue(out []byte, v reflect.Value, keep mask, quoted bool) []byte {
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Invalid:
		return append(out, "null"...)
	case reflect.Struct:
		return appendStruct(out, v, keep)
	case reflect.Map:
		values := map[string]reflect.Value{}
		for key, value := range v.Seq2() {
			values[key.String()] = value
		}
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if inner, ok := keep.selects(key); ok {
				out = appendValue(appendKey(out, key), values[key], inner, false)
			}
		}
		return append(out, '}')
	case reflect.Slice:
		if _, custom := v.Interface().(json.Marshaler); custom {
			return appendJSON(out, v.Interface())
		}
		out = append(out, '[')
		for i := range v.Len() {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, v.Index(i), keep, false)
		}
		return append(out, ']')
	default:
		if quoted {
			return strconv.AppendQuote(out, fmt.Sprint(v.Interface()))
		}
		return appendJSON(out, v.Interface())
	}
}

func appendStruct(out []byte, v reflect.Value, keep mask) []byte {
	w := wireTypeOf(v.Type())
	var forced []string
	if w.force >= 0 {
		forced = v.Field(w.force).Interface().([]string)
	}
	out = append(out, '{')
	for _, field := range w.fields {
		value := v.Field(field.index)
		present := !value.IsZero()
		switch value.Kind() {
		case reflect.Slice, reflect.Map:
			present = value.Len() > 0
		case reflect.Pointer, reflect.Interface:
		default:
			present = present || slices.Contains(forced, field.goName)
		}
		if inner, ok := keep.selects(field.name); ok && present {
			out = appendValue(appendKey(out, field.name), value, inner, field.quoted)
		}
	}
	return append(out, '}')
}

func appendKey(out []byte, key string) []byte {
	if out[len(out)-1] != '{' {
		out = append(out, ',')
	}
	return append(appendJSON(out, key), ':')
}

func appendJSON(out []byte, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("gcesim holds a value that is not JSON: %v", err))
	}
	return append(out, text...)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	writeBody(w, status, appendJSON(nil, value))
}

func writeBody(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(status)
	// A caller that has gone cannot be told.
	_, _ = w.Write(body)
}

// field returns the named Go field of a struct behind a pointer; it is invalid if there is none.
func field(object any, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

// text returns a string field, or "" if the struct lacks it.
func text(object any, name string) string {
	if f := field(object, name); f.IsValid() {
		return f.String()
	}
	return ""
}

// set assigns a field if the struct has it.
func set(object any, name string, value any) {
	if f := field(object, name); f.IsValid() {
		f.Set(reflect.ValueOf(value))
	}
}

// copyOf returns a shallow copy to edit, or a zero value for nil.
func copyOf[T any](value *T) *T {
	if value == nil {
		return new(T)
	}
	return new(*value)
}

// alsoSend returns forced with more fields, without writing to the original.
func alsoSend(forced []string, fields ...string) []string { return slices.Concat(forced, fields) }
