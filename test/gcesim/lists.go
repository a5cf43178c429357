package gcesim

import (
	"encoding/base64"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxPageSize   = 500
	shortPageSize = 2
)

var listParameters = []string{"filter", "maxResults", "orderBy", "pageToken"}

// page applies the call's filter, order and paging to items of type t, which are sorted by key.
func (c *call) page(items []item, t reflect.Type) (page []item, nextToken string, err error) {
	expression := c.query.Get("filter")
	if c.switches[NoTemplatePropertyFilters] && strings.Contains(expression, "properties.") {
		return nil, "", invalid("filter", expression, "Invalid list filter expression.")
	}
	wanted, err := parseFilter(expression, t)
	if err != nil {
		return nil, "", err
	}
	size, err := c.pageSize()
	if err != nil {
		return nil, "", err
	}
	after, err := base64.URLEncoding.DecodeString(c.query.Get("pageToken"))
	if err != nil {
		return nil, "", invalid("pageToken", c.query.Get("pageToken"), "The token is malformed.")
	}
	if err := reorder(items, c.query.Get("orderBy")); err != nil {
		return nil, "", err
	}
	for _, candidate := range items {
		if candidate.key <= string(after) || !wanted(reflect.ValueOf(candidate.value)) {
			continue
		}
		if len(page) == size {
			return page, base64.URLEncoding.EncodeToString([]byte(page[size-1].key)), nil
		}
		page = append(page, candidate)
	}
	return page, "", nil
}

func (c *call) pageSize() (int, error) {
	size := maxPageSize
	if c.unpaged {
		return math.MaxInt, nil
	}
	if given := c.query.Get("maxResults"); given != "" && given != "0" {
		var err error
		if size, err = strconv.Atoi(given); err != nil || size < 0 || size > maxPageSize {
			return 0, invalid("maxResults", given, "Must be between 0 and 500.")
		}
	}
	if c.switches[ShortPages] {
		size = min(size, shortPageSize)
	}
	return size, nil
}

func reorder(items []item, orderBy string) error {
	if orderBy == "" || orderBy == "name" {
		return nil
	}
	if orderBy != "creationTimestamp desc" {
		return invalid("orderBy", orderBy, "Only name and 'creationTimestamp desc' are supported.")
	}
	for i, listed := range items {
		// What has no creation time sorts last.
		created, _ := time.Parse(time.RFC3339, text(listed.value, "CreationTimestamp")+text(listed.value, "InsertTime"))
		items[i].key = fmt.Sprintf("%020d/%s", math.MaxInt64-max(created.UnixMilli(), 0), listed.key)
	}
	sortItems(items)
	return nil
}

// listOf returns the call's page of items in the list type L.
func listOf[L any](c *call, kind string, items []item) (*L, error) {
	list := new(L)
	values := firstSlice(reflect.ValueOf(list).Elem())
	page, nextToken, err := c.page(items, values.Type().Elem())
	for _, listed := range page {
		values.Set(reflect.Append(values, reflect.ValueOf(listed.value)))
	}
	c.describeList(list, kind, nextToken)
	return list, err
}

func (c *call) describeList(list any, kind, nextToken string) {
	set(list, "Kind", kind)
	set(list, "Id", c.urlPath)
	set(list, "SelfLink", link(c.urlPath))
	set(list, "NextPageToken", nextToken)
}

// firstSlice finds the field that holds a list's resources, whatever it is called.
func firstSlice(list reflect.Value) reflect.Value {
	for _, f := range list.Fields() {
		if f.Kind() == reflect.Slice {
			return f
		}
	}
	return reflect.Value{}
}

// aggregate returns the call's page of a collection across scopes, in the aggregated list type L.
func aggregate[L any](c *call, kind string, in func(scope string) []item) (*L, error) {
	list := new(L)
	byScope := field(list, "Items")
	byScope.Set(reflect.MakeMap(byScope.Type()))
	newScoped := func() reflect.Value { return reflect.New(byScope.Type().Elem()) }

	scopes := allScopes()
	var items []item
	for _, scope := range scopes {
		for _, listed := range in(c.root + "/" + scope) {
			items = append(items, item{key: scope + " " + listed.key, value: listed.value})
		}
	}
	sortItems(items)
	page, nextToken, err := c.page(items, firstSlice(newScoped().Elem()).Type().Elem())
	for _, scope := range scopes {
		scoped := newScoped()
		values := firstSlice(scoped.Elem())
		for _, listed := range page {
			if strings.Contains(listed.key, scope+" ") {
				values.Set(reflect.Append(values, reflect.ValueOf(listed.value)))
			}
		}
		if values.Len() == 0 {
			warnOfNoResults(scoped.Elem().FieldByName("Warning"), scope)
		}
		byScope.SetMapIndex(reflect.ValueOf(scope), scoped.Elem())
	}
	c.describeList(list, kind, nextToken)
	return list, err
}

// warnOfNoResults fills a warning by reflection, since each list has a warning type of its own.
func warnOfNoResults(warning reflect.Value, scope string) {
	warning.Set(reflect.New(warning.Type().Elem()))
	set(warning.Interface(), "Code", "NO_RESULTS_ON_PAGE")
	set(warning.Interface(), "Message", "No results for the scope '"+scope+"'.")
	data := field(warning.Interface(), "Data")
	datum := reflect.New(data.Type().Elem().Elem())
	set(datum.Interface(), "Key", "scope")
	set(datum.Interface(), "Value", scope)
	data.Set(reflect.Append(data, datum))
}

func allScopes() []string {
	scopes := []string{"global"}
	for region, zones := range regionZones {
		scopes = append(scopes, "regions/"+region)
		for _, zone := range zones {
			scopes = append(scopes, "zones/"+zone)
		}
	}
	slices.Sort(scopes)
	return scopes
}
