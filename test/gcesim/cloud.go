package gcesim

import (
	"crypto/rand"
	"net/http"
)

type cloud struct{ rootToken string }

func newCloud(Options) *cloud        { return &cloud{rootToken: rand.Text()} }
func (*cloud) handler() http.Handler { return http.NotFoundHandler() }
func (*cloud) close()                {}
