package build

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/jsonc"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// maxBrackets bounds the nesting of a devcontainer.json, which its parser does not.
const maxBrackets = 5000

// An object is JSON from which the keys that apply are taken. The rest is left out.
type object map[string]json.RawMessage

// take matches the key exactly, as editors do.
func (o object) take(key string, value any) error {
	raw, present := o[key]
	delete(o, key)
	if present && json.Unmarshal(raw, value) != nil {
		return fault.Invalid.Errorf("its %s has the wrong type; build and args are objects, and the rest are strings", key)
	}
	return nil
}

func parseObject(text string) (top object, err error) {
	if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		return nil, fault.TooLarge.Errorf("it has more than %d brackets, which is koloni's limit; make it simpler", maxBrackets)
	}
	var standard json.RawMessage
	if err := jsonc.Unmarshal(text, &standard); err != nil {
		return nil, fault.Invalid.Errorf("it is not JSON (%.200s); mend it", err)
	}
	if json.Unmarshal(standard, &top) != nil {
		return nil, fault.Invalid.Errorf(`it is no object; write {"image": "NAME"}, or {"build": {"dockerfile": "FILE"}}`)
	}
	return top, nil
}

// readDevcontainer takes from the first source what says how to make the image, and nothing else.
func (r *Recipe) readDevcontainer() error {
	top, err := parseObject(r.Sources[0].Content)
	if err != nil {
		return err
	}
	var build object
	var image, dockerfile, context string
	// The last two are the older spelling.
	if err := cmp.Or(top.take("image", &image), top.take("build", &build), top.take("dockerFile", &dockerfile), top.take("context", &context)); err != nil {
		return err
	}
	var args map[string]string
	if err := cmp.Or(build.take("dockerfile", &dockerfile), build.take("context", &context), build.take("target", &r.Target), build.take("args", &args)); err != nil {
		return err
	}
	delete(top, "name")
	delete(top, "$schema")
	r.LeftOut = slices.Collect(maps.Keys(top))
	for key := range build {
		r.LeftOut = append(r.LeftOut, "build."+key)
	}
	for name, value := range args {
		if strings.Contains(value, "${") {
			r.LeftOut = append(r.LeftOut, "build.args."+name)
		} else {
			r.Args[name] = value
		}
	}
	slices.Sort(r.LeftOut)

	for _, value := range []*string{&image, &dockerfile, &context, &r.Target} {
		if *value = strings.ReplaceAll(*value, "${localWorkspaceFolder}", r.project.Dir); strings.Contains(*value, "${") {
			return fault.Invalid.Errorf("%.100q holds a variable, and koloni gives a build none of yours; write the value out", *value)
		}
	}
	folder := r.Context
	switch {
	case dockerfile != "":
		r.Context = nofollow.From(folder, cmp.Or(context, "."))
		r.dockerfile, err = r.project.read(nofollow.From(folder, dockerfile))
		r.Sources = append(r.Sources, r.dockerfile)
	case image == "":
		err = fault.Invalid.Errorf("it has neither image nor build.dockerfile, and koloni does not read Compose files; add one, or name the Dockerfile itself")
	default:
		r.dockerfile.Content, r.Target, err = "FROM "+image+"\n", "", checkBase(image)
	}
	return err
}
