package netpolicy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

const (
	maxJSONWord   = 256 // a package's name has at most 214
	maxJSONDigits = 32
	maxJSONDepth  = 64
)

// A shape reads one JSON value, and says whether it is of a kind. It goes by
// tokens, so that a key which is repeated or in another case hides nothing.
type shape func(*json.Decoder) bool

func jsonOf(s shape) func([]byte) bool {
	return func(body []byte) bool {
		d := json.NewDecoder(bytes.NewReader(body))
		if d.UseNumber(); !s(d) {
			return false
		}
		_, err := d.Token()
		return errors.Is(err, io.EOF)
	}
}

// scalar takes null, a boolean, a number, or a string for which ok is true.
func scalar(ok func(string) bool) shape {
	return func(d *json.Decoder) bool {
		token, err := d.Token()
		_, nests := token.(json.Delim)
		text, isText := token.(string)
		number, _ := token.(json.Number)
		return err == nil && !nests && len(number) <= maxJSONDigits && (!isText || ok(text))
	}
}

func isWord(text string) bool { return len(text) <= maxJSONWord && isPrintable(text) }

func word(d *json.Decoder) bool { return scalar(isWord)(d) }

func container(open json.Delim, member shape) shape {
	return func(d *json.Decoder) bool {
		token, err := d.Token()
		if err != nil || token != open {
			return err == nil && token == nil
		}
		for d.More() {
			if !member(d) {
				return false
			}
		}
		_, err = d.Token()
		return err == nil
	}
}

func listOf(item shape) shape { return container('[', item) }

// object takes the keys for which field returns a shape.
func object(field func(key string) shape) shape {
	return container('{', func(d *json.Decoder) bool {
		token, _ := d.Token()
		key, ok := token.(string)
		if !ok || !isWord(key) {
			return false
		}
		value := field(key)
		return value != nil && value(d)
	})
}

func mapOf(value shape) shape { return object(func(string) shape { return value }) }

// lfsDownload is a request to git LFS's batch API that asks where objects are.
func lfsDownload(d *json.Decoder) bool {
	download := false
	only := func(name string, value shape) func(string) shape {
		return func(key string) shape {
			if key == name {
				return value
			}
			return nil
		}
	}
	oid := scalar(func(text string) bool { return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == "" })
	return object(func(key string) shape {
		switch key {
		case "operation":
			return func(d *json.Decoder) bool {
				token, _ := d.Token()
				download = token == "download"
				return download
			}
		case "transfers":
			return listOf(word)
		case "hash_algo":
			return word
		case "ref":
			return object(only("name", word))
		case "objects":
			return listOf(object(func(key string) shape {
				if key == "oid" {
					return oid
				}
				return only("size", scalar(func(string) bool { return false }))(key)
			}))
		}
		return nil
	})(d) && download
}

// npmBulkAudit has the versions of each package.
func npmBulkAudit(d *json.Decoder) bool {
	isName := func(text string) bool { return text != "" && !strings.Contains(text, " ") }
	version := scalar(func(text string) bool { return isWord(text) && isName(text) })
	return object(func(key string) shape {
		if isName(key) {
			return listOf(version)
		}
		return nil
	})(d)
}

// npmAudit is the older form, which yarn and pnpm send too: the tree of a lock file.
func npmAudit(d *json.Decoder) bool { return npmPackage(0)(d) }

func npmPackage(depth int) shape {
	return object(func(key string) shape {
		switch key {
		case "name", "version", "integrity", "resolved", "from", "dev", "optional", "devOptional", "peer", "bundled", "extraneous", "lockfileVersion":
			return word
		case "install", "remove":
			return listOf(word)
		case "metadata":
			return mapOf(word)
		case "requires":
			return requirements
		case "dependencies":
			if depth < maxJSONDepth {
				return mapOf(npmPackage(depth + 1))
			}
		}
		return nil
	})
}

// requirements are ranges by name, or in a lock file's root just true.
func requirements(d *json.Decoder) bool {
	var raw json.RawMessage
	return d.Decode(&raw) == nil && (string(raw) == "true" || jsonOf(mapOf(word))(raw))
}
