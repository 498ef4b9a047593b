package wire

import "time"

// Image is an OCI image on this machine.
type Image struct {
	Names     []string  `json:"names" nullable:"false" doc:"None once its tag has moved to another image."`
	Digest    string    `json:"digest"`
	SizeBytes int64     `json:"size_bytes" doc:"Of its files, unpacked. Images share the files of layers that they have in common."`
	CreatedAt time.Time `json:"created_at,omitzero" doc:"When it was built, if it says."`
}

// ImagePull asks for an image from a registry.
type ImagePull struct {
	Ref string `json:"ref" minLength:"1" maxLength:"512" doc:"[REGISTRY/]NAME[:TAG] or NAME@sha256:DIGEST."`
}

// ImageImport asks for an image from a file.
type ImageImport struct {
	Path string `json:"path" minLength:"1" maxLength:"4096" doc:"The absolute path of a root filesystem's tar, a file from docker save, or an OCI layout."`
	Name string `json:"name" minLength:"1" maxLength:"512"`
}
