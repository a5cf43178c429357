package gcesim

import (
	"net/http"
	"reflect"
	"strings"
)

// mask is a parsed field selection, such as items(name,disks/source),nextPageToken. Nil selects everything.
type mask map[string]mask

func (m mask) selects(name string) (mask, bool) {
	if m == nil {
		return nil, true
	}
	if inner, ok := m[name]; ok {
		return inner, true
	}
	inner, ok := m["*"]
	return inner, ok
}

// parseMask reads a selection among the fields of t. Paths may use slashes or dots.
func parseMask(selection string, t reflect.Type) (mask, error) {
	selection = strings.ReplaceAll(selection, " ", "")
	if selection == "" {
		return nil, nil
	}
	m := mask{}
	if rest, ok := m.addList(selection, t); !ok || rest != "" {
		return nil, failure(http.StatusBadRequest, "invalidParameter", "Invalid field selection %s", selection)
	}
	return m, nil
}

func (m mask) addList(input string, t reflect.Type) (rest string, ok bool) {
	for {
		if input, ok = m.addPath(input, t); !ok || !strings.HasPrefix(input, ",") {
			return input, ok
		}
		input = input[1:]
	}
}

func (m mask) addPath(input string, t reflect.Type) (rest string, ok bool) {
	end := strings.IndexAny(input+",", ",/.()")
	name, rest := input[:end], input[end:]
	last := rest == "" || rest[0] == ',' || rest[0] == ')'
	inner, known := member(t, name)
	if name == "" || (!known && (name != "*" || !last)) {
		return rest, false
	}
	if last {
		m[name] = nil
		return rest, true
	}
	child, seen := m[name]
	if child == nil {
		child = mask{}
	}
	if !seen {
		m[name] = child
	}
	if rest[0] != '(' {
		return child.addPath(rest[1:], inner)
	}
	if rest, ok = child.addList(rest[1:], inner); !ok {
		return rest, false
	}
	return strings.CutPrefix(rest, ")")
}
