package orchestrator

import (
	"cmp"
	"context"
	"maps"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/build"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/engine/docker"
)

func (o *Orchestrator) buildTrust(project string) build.Trust {
	return build.TrustIn(o.dirs.Project(project))
}

// recipe takes a resolved project, and a file that is absolute or from its top.
func (o *Orchestrator) recipe(project, file string) (*build.Recipe, error) {
	guard, err := o.host.Guard(project)
	if err != nil {
		return nil, err
	}
	return build.Project{Dir: project, Guard: guard}.Read(nofollow.From(project, cmp.Or(file, project)))
}

func (o *Orchestrator) describeRecipe(project string, r *build.Recipe) wire.BuildFile {
	described := wire.BuildFile{File: r.Path, Digest: r.Digest(), Trusted: o.buildTrust(project).Covers(r), LeftOut: r.LeftOut}
	for _, source := range r.Sources {
		described.Sources = append(described.Sources, wire.BuildSource(source))
	}
	return described
}

// BuildFiles describes one, or with no file those in a project's usual places.
func (o *Orchestrator) BuildFiles(dir, file string) (described []wire.BuildFile, err error) {
	project, err := o.resolveProject(dir)
	if err != nil {
		return nil, err
	}
	paths := []string{file}
	if file == "" {
		paths = build.Usual(project)
	}
	for _, path := range paths {
		switch r, err := o.recipe(project, path); {
		case err == nil:
			described = append(described, o.describeRecipe(project, r))
		case file != "":
			return nil, err
		default:
			described = append(described, wire.BuildFile{File: path, Sources: []wire.BuildSource{}, Problem: err.Error()})
		}
	}
	return described, nil
}

// TrustBuildFile accepts the content that the person saw.
func (o *Orchestrator) TrustBuildFile(decision wire.BuildTrust) (none wire.BuildFile, _ error) {
	project, err := o.resolveProject(decision.Project)
	if err != nil {
		return none, err
	}
	r, err := o.recipe(project, decision.File)
	if err != nil {
		return none, err
	}
	if err := o.buildTrust(project).Give(r, decision.Digest); err != nil {
		return none, err
	}
	return o.describeRecipe(project, r), nil
}

// BuildImage builds on Docker or Podman, whichever engine runs the commands.
func (o *Orchestrator) BuildImage(ctx context.Context, request wire.ImageBuild, person build.Person) (none wire.Image, _ error) {
	project, err := o.resolveProject(request.Project)
	if err != nil {
		return none, err
	}
	rules, err := o.host.Rules()
	if err != nil {
		return none, err
	}
	r, err := o.recipe(project, request.File)
	if err != nil {
		return none, err
	}
	if request.Context != "" {
		r.Context = nofollow.From(project, request.Context)
	}
	r.Target = cmp.Or(request.Target, r.Target)
	maps.Copy(r.Args, request.Args)
	daemon := docker.New(docker.Options{Host: endpointOf(wire.EngineDocker, "", rules.Settings).address})
	image, err := build.Builder{Trust: o.buildTrust(project), Store: o.imageStore(), Connect: daemon.Client, Person: person}.Build(ctx, r, request.Name)
	return describeImage(image), err
}
