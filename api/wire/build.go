package wire

// BuildFile describes a Dockerfile or a devcontainer.json, for the person to decide on trust.
type BuildFile struct {
	File    string        `json:"file" doc:"Its absolute path."`
	Sources []BuildSource `json:"sources" nullable:"false" doc:"The file itself, and then the Dockerfile that it names."`
	Digest  string        `json:"digest,omitempty" doc:"A hash of the sources."`
	Trusted bool          `json:"trusted" doc:"The person has trusted this very content."`
	LeftOut []string      `json:"left_out,omitempty" doc:"The keys of a devcontainer.json that do not apply."`
	Problem string        `json:"problem,omitempty" doc:"Why a file in a usual place cannot be used."`
}

// BuildSource is the content of one file.
type BuildSource struct {
	Path    string `json:"path" doc:"From the project's top."`
	Content string `json:"content"`
}

// BuildTrust accepts a build file. Revoking the trust in a project's settings takes this back too.
type BuildTrust struct {
	Project string `json:"project" minLength:"1" maxLength:"4096"`
	File    string `json:"file" minLength:"1" maxLength:"4096"`
	Digest  string `json:"digest" minLength:"1" maxLength:"64" doc:"That of the content that was read. If it differs by now, the reply is 409."`
}

// ImageBuild asks for an image from a trusted build file. Its paths are absolute, or from the project's top.
type ImageBuild struct {
	Project string            `json:"project" minLength:"1" maxLength:"4096"`
	Name    string            `json:"name" minLength:"1" maxLength:"512"`
	File    string            `json:"file,omitempty" maxLength:"4096" doc:"A Dockerfile, a devcontainer.json, or a folder with one in a usual place. By default, the project."`
	Context string            `json:"context,omitempty" maxLength:"4096" doc:"By default, the file's folder, or what a devcontainer.json names."`
	Target  string            `json:"target,omitempty" maxLength:"256" doc:"The stage to end at."`
	Args    map[string]string `json:"args,omitempty" maxProperties:"100"`
	Network bool              `json:"network,omitempty" doc:"Let the build pull images and use the daemon's network."`
}
