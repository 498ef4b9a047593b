package codex

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	catalogKey = "model_catalog_json"
	// refreshTime is how long Codex may take to fetch the account's models.
	refreshTime = 10 * time.Second
)

// A catalog describes each model. It gives them tools that no setting turns off, so Codex gets an edited one.
type catalog struct {
	Models []map[string]json.RawMessage `json:"models"`
}

// readCatalog asks Codex for the models that it would offer, or else for those that it came with.
func readCatalog(setup agents.Setup, env agents.Env, overrides []string) (catalog, error) {
	models, err := askForModels(setup, env, refreshTime, overrides)
	if errors.Is(err, context.DeadlineExceeded) {
		models, err = askForModels(setup, env, time.Minute, []string{"--bundled"})
	}
	if err != nil {
		return models, fault.Unavailable.Errorf("codex cannot be limited to koloni's tools, since it did not list its models: %w\n"+
			"Mend its settings, or install a version that can with: npm install -g %s@%s", err, Client().Package, Client().Tested)
	}
	return models, nil
}

func askForModels(setup agents.Setup, env agents.Env, limit time.Duration, flags []string) (models catalog, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var listed, said bytes.Buffer
	status, err := setup.Ask(ctx, append([]string{"debug", "models"}, flags...), env, &listed, &said)
	if err == nil && status != 0 {
		err = fmt.Errorf("exit status %d: %.1000s", status, strings.TrimSpace(said.String()))
	}
	if err != nil {
		err = errors.Join(ctx.Err(), err)
	}
	if err == nil {
		err = json.Unmarshal(listed.Bytes(), &models)
	}
	if err == nil && len(models.Models) == 0 {
		err = errors.New("the list is empty")
	}
	return models, err
}

// keptExtras are the harmless ones of the tools that a model's entry can ask for.
var keptExtras = []string{"clock", "request_user_input_async", "send_message_to_user_async", "send_user_message_async"}

// limited returns the catalogue without what would give a model more than koloni's tools, or hide those.
func (c catalog) limited() ([]byte, error) {
	for _, model := range c.Models {
		delete(model, "tool_mode") // code mode
		model["apply_patch_tool_type"], model["supports_search_tool"] = json.RawMessage("null"), json.RawMessage("false")
		// In the first version, a message to a sub-agent can attach a file of the host's.
		if string(model["multi_agent_version"]) != `"v2"` {
			delete(model, "multi_agent_version")
		}
		extras := []string{}
		_ = json.Unmarshal(model["experimental_supported_tools"], &extras) // What cannot be read is not kept.
		extras = slices.DeleteFunc(extras, func(tool string) bool { return !slices.Contains(keptExtras, tool) })
		model["experimental_supported_tools"], _ = json.Marshal(extras) // Strings always can be.
	}
	return json.Marshal(c)
}
