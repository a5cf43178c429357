package gcesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

const (
	reasonInUse    = "resourceInUseByAnotherResource"
	reasonNotReady = "resourceNotReady"
	reasonExists   = "alreadyExists"
	reasonQuota    = "quotaExceeded"
	reasonRate     = "rateLimitExceeded"
)

// apiError is a failure that can travel in a reply, under its reason, or in an operation, under its code.
type apiError struct {
	status  int
	reason  string
	message string
}

func (e *apiError) Error() string { return e.message }

func failure(status int, reason, format string, args ...any) error {
	return &apiError{status: status, reason: reason, message: fmt.Sprintf(format, args...)}
}

func asAPIError(err error) *apiError {
	var known *apiError
	if errors.As(err, &known) {
		return known
	}
	return &apiError{status: http.StatusBadRequest, reason: "invalid", message: err.Error()}
}

var (
	irregularCodes = map[string]string{
		"notFound":     "RESOURCE_NOT_FOUND",
		reasonExists:   "RESOURCE_ALREADY_EXISTS",
		reasonRate:     "RESOURCE_OPERATION_RATE_EXCEEDED",
		"forbidden":    "PERMISSIONS_ERROR",
		"invalid":      "INVALID_FIELD_VALUE",
		"backendError": "INTERNAL_ERROR",
	}
	wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
)

// code spells the reason as operations do.
func (e *apiError) code() string {
	return cmp.Or(irregularCodes[e.reason], strings.ToUpper(wordBoundary.ReplaceAllString(e.reason, "${1}_${2}")))
}

// takesEitherRoute tells the failures that Compute reports sometimes in the reply and sometimes in the operation.
func (e *apiError) takesEitherRoute() bool {
	return e.reason == reasonInUse || e.reason == reasonNotReady || e.reason == reasonExists || e.reason == reasonQuota
}

type errorReply struct {
	Error errorBody `json:"error"`
}

type errorBody struct {
	Code    int         `json:"code"`
	Message string      `json:"message"`
	Errors  []errorItem `json:"errors"`
}

type errorItem struct {
	Message string `json:"message"`
	Domain  string `json:"domain"`
	Reason  string `json:"reason"`
}

func (e *apiError) write(w http.ResponseWriter) {
	detail := errorItem{Message: e.message, Domain: "global", Reason: e.reason}
	if e.reason == reasonRate || e.reason == reasonQuota {
		detail.Domain = "usageLimits"
	}
	writeJSON(w, e.status, errorReply{errorBody{Code: e.status, Message: e.message, Errors: []errorItem{detail}}})
}

func invalid(field string, value any, why string) error {
	return failure(http.StatusBadRequest, "invalid", "Invalid value for field '%s': '%v'. %s", field, value, why)
}

func required(field string) error {
	return failure(http.StatusBadRequest, "required", "Required field '%s' not specified", field)
}

func notFound(resource string) error {
	return failure(http.StatusNotFound, "notFound", "The resource '%s' was not found", resource)
}

func alreadyExists(resource string) error {
	return failure(http.StatusConflict, reasonExists, "The resource '%s' already exists", resource)
}

func notReady(resource string) error {
	return failure(http.StatusBadRequest, reasonNotReady, "The resource '%s' is not ready", resource)
}

func inUse(resource, user string) error {
	return failure(http.StatusBadRequest, reasonInUse, "The resource '%s' is already being used by '%s'", resource, user)
}

func conditionNotMet(message string) error {
	return failure(http.StatusPreconditionFailed, "conditionNotMet", "%s", message)
}

func quotaExceeded(metric string, limit int) error {
	return failure(http.StatusForbidden, reasonQuota, "Quota '%s' exceeded.  Limit: %d.0.", metric, limit)
}

// unsupported refuses what Compute does and the simulator does not, with a status that no client takes for an answer.
func unsupported(what string) error {
	return failure(http.StatusNotImplemented, "notImplemented", "gcesim does not simulate %s", what)
}
