package agents

import (
	"cmp"
	"slices"
	"strings"
)

// Env holds variables, each as NAME=VALUE. Its methods leave it as it is.
type Env []string

// Get returns "" for one that is not set.
func (e Env) Get(name string) string {
	for _, variable := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Without leaves out those with these names.
func (e Env) Without(names ...string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}

// With sets variables, each given as NAME=VALUE.
func (e Env) With(variables ...string) Env {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		e = append(e.Without(name), variable)
	}
	return e
}

// Unproxied keeps requests to the controller, which carry a token, away from the person's proxy.
func (e Env) Unproxied() Env {
	direct := strings.TrimPrefix(cmp.Or(e.Get("NO_PROXY"), e.Get("no_proxy"))+",127.0.0.1", ",")
	return e.With("NO_PROXY="+direct, "no_proxy="+direct)
}
