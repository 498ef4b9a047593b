package sandbox

import "github.com/koloni-dev/koloni/mounts"

// Guard returns a project's guard, for a look at its paths with no workspace.
func (h *Host) Guard(project string) (guard *mounts.Guard, err error) {
	err = h.withGuard(project, func(g *mounts.Guard) error {
		guard = g
		return nil
	})
	return guard, err
}

// Access returns the paths that the settings alone grant in project.
func (r *Rules) Access(project string) mounts.Access {
	return mounts.Access{Read: absolute(project, r.Read), Write: absolute(project, r.Write)}
}
