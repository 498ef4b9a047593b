package mounts

// Keeps reports whether a protected path in the project has been judged to be
// the person's, and so is not one that a command has just made.
func (g *Guard) Keeps(path string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return false
	}
	g.settle(true)
	e := g.trees[g.projectKey()].entries[path]
	return e != nil && !e.unjudged && !e.condemned
}
