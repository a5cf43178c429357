package gcesim

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// filter says whether a listed resource is wanted.
type filter func(reflect.Value) bool

var (
	regexpTerm  = regexp.MustCompile(`^\s*([\w.-]+)\s+(eq|ne)\s+(.*?)\s*$`)
	regexpGroup = regexp.MustCompile(`^\s*\(\s*[\w.-]+\s+(eq|ne)\s`)
	comparison  = regexp.MustCompile(`^([\w.-]+)\s*(!=|<=|>=|=|<|>|:)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s()"']+)`)

	errSyntax = errors.New("the expression is malformed or mixes the two dialects")
)

// parseFilter reads either dialect of list filter, for resources of type t.
func parseFilter(expression string, t reflect.Type) (filter, error) {
	p := &filterParser{rest: strings.TrimSpace(expression), resource: t}
	var f filter
	var err error
	switch {
	case p.rest == "":
		return allOf(nil), nil
	case regexpTerm.MatchString(p.rest):
		f, err = p.regexpTerm(p.rest)
	case regexpGroup.MatchString(p.rest):
		f, err = p.regexpGroups()
	default:
		if f, err = p.conjunction(); err == nil && p.rest != "" {
			err = errSyntax
		}
	}
	if err != nil {
		return nil, invalid("filter", expression, fmt.Sprintf("Invalid list filter expression: %v.", err))
	}
	return f, nil
}

type filterParser struct {
	rest     string
	resource reflect.Type
}

func (p *filterParser) take(token string) bool {
	rest, found := strings.CutPrefix(p.rest, token)
	p.rest = strings.TrimSpace(rest)
	return found
}

func allOf(filters []filter) filter {
	return func(v reflect.Value) bool {
		return !slices.ContainsFunc(filters, func(f filter) bool { return !f(v) })
	}
}

func (p *filterParser) regexpGroups() (filter, error) {
	var terms []filter
	for p.rest != "" {
		end := closingParenthesis(p.rest)
		if end < 0 {
			return nil, errSyntax
		}
		term, err := p.regexpTerm(p.rest[1:end])
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
		p.rest = strings.TrimSpace(p.rest[end+1:])
	}
	return allOf(terms), nil
}

// closingParenthesis finds the end of the group that starts s, or returns -1.
func closingParenthesis(s string) int {
	depth := 0
	for i := 0; i < len(s) && s[0] == '('; i++ {
		switch s[i] {
		case '\\':
			i++
		case '(':
			depth++
		case ')':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

func (p *filterParser) regexpTerm(term string) (filter, error) {
	match := regexpTerm.FindStringSubmatch(term)
	if match == nil {
		return nil, errSyntax
	}
	pattern, err := regexp.Compile("^(?:" + unquote(match[3]) + ")$")
	if err != nil {
		return nil, err
	}
	return p.test(match[1], match[2] == "ne", pattern.MatchString)
}

func unquote(literal string) string {
	if n := len(literal); n >= 2 && literal[0] == literal[n-1] && strings.ContainsAny(literal[:1], `"'`) {
		return literal[1 : n-1]
	}
	return literal
}

// conjunction reads terms joined by AND or by nothing. As in AIP-160, OR binds tighter.
func (p *filterParser) conjunction() (filter, error) {
	var terms []filter
	for {
		term, err := p.disjunction()
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
		if p.rest == "" || p.rest[0] == ')' {
			return allOf(terms), nil
		}
		p.take("AND")
	}
}

func (p *filterParser) disjunction() (filter, error) {
	first, err := p.term()
	if err != nil || !p.take("OR") {
		return first, err
	}
	others, err := p.disjunction()
	return func(v reflect.Value) bool { return first(v) || others(v) }, err
}

func (p *filterParser) term() (filter, error) {
	if p.take("(") {
		inner, err := p.conjunction()
		if err == nil && !p.take(")") {
			err = errSyntax
		}
		return inner, err
	}
	match := comparison.FindStringSubmatch(p.rest)
	if match == nil {
		return nil, errSyntax
	}
	p.take(match[0])
	operator, want := match[2], strings.ReplaceAll(unquote(match[3]), `\"`, `"`)
	return p.test(match[1], operator == "!=", func(have string) bool {
		switch operator {
		case "<":
			return order(have, want) < 0
		case "<=":
			return order(have, want) <= 0
		case ">":
			return order(have, want) > 0
		case ">=":
			return order(have, want) >= 0
		}
		if prefix, wildcard := strings.CutSuffix(want, "*"); wildcard {
			return strings.HasPrefix(have, prefix)
		}
		return have == want
	})
}

func order(a, b string) int {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	if errX != nil || errY != nil {
		return strings.Compare(a, b)
	}
	return cmp.Compare(x, y)
}

// test makes a filter that passes when a value at the dotted path matches, or, negated, when none does.
func (p *filterParser) test(dotted string, negated bool, matches func(string) bool) (filter, error) {
	names, t := strings.Split(dotted, "."), p.resource
	for _, name := range names {
		var known bool
		if t, known = member(t, name); !known {
			return nil, fmt.Errorf("there is no field %s", dotted)
		}
	}
	return func(v reflect.Value) bool { return anyValue(v, names, matches) != negated }, nil
}

func anyValue(v reflect.Value, names []string, matches func(string) bool) bool {
	v = reflect.Indirect(v)
	switch {
	case !v.IsValid():
		return false
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			if anyValue(v.Index(i), names, matches) {
				return true
			}
		}
		return false
	case len(names) == 0:
		return matches(fmt.Sprint(v.Interface()))
	case v.Kind() == reflect.Map:
		return anyValue(v.MapIndex(reflect.ValueOf(names[0])), names[1:], matches)
	default:
		return anyValue(v.Field(wireTypeOf(v.Type()).byName[names[0]].index), names[1:], matches)
	}
}
