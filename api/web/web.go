// Package web holds the files of the page: plain modules and style sheets, served as they are written.
package web

import (
	"embed"
	"io/fs"
)

//go:embed index.html icon.svg js css
var files embed.FS

// Files has index.html at its top. That is served at /, and every other file at /page/NAME.
var Files fs.FS = &files
