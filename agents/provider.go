package agents

// A Provider is a maker of models, as one client reaches it with nothing but variables.
type Provider struct {
	// Name is the client's for it, if the client has several.
	Name string
	// Keys are the variables that may hold a key, in the order in which they count.
	Keys []string
	// Base is the address of its API, and BaseVariable, if there is one, names another.
	Base, BaseVariable string
}

// KeyIn returns the first of its Keys that is set, or "".
func (p Provider) KeyIn(env Env) string {
	for _, name := range p.Keys {
		if env.Get(name) != "" {
			return name
		}
	}
	return ""
}
