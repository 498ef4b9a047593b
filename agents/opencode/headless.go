package opencode

import (
	"cmp"

	"github.com/koloni-dev/koloni/agents"
)

// providers are the common ones of those whose code opencode comes with.
func providers() []agents.Provider {
	return []agents.Provider{
		{Name: "anthropic", Keys: []string{"ANTHROPIC_API_KEY"}, Base: "https://api.anthropic.com/v1", BaseVariable: "ANTHROPIC_BASE_URL"},
		{Name: "openai", Keys: []string{"OPENAI_API_KEY"}, Base: "https://api.openai.com/v1", BaseVariable: "OPENAI_BASE_URL"},
		{Name: "google", Keys: []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"}, Base: "https://generativelanguage.googleapis.com/v1beta"},
		{Name: "openrouter", Keys: []string{"OPENROUTER_API_KEY"}, Base: "https://openrouter.ai/api/v1"},
		{Name: "opencode", Keys: []string{"OPENCODE_API_KEY"}, Base: "https://opencode.ai"},
	}
}

func checkHeadless(args []string) error {
	chosen, err := checkArgs(args, true)
	return cmp.Or(err, agents.OnlyFlags("opencode", chosen.message, chosen.conversation))
}

// headlessSettings take the place of a person's. They leave it no provider to choose that it has no key for.
func headlessSettings(env agents.Env) object {
	enabled, keys := []string{}, object{}
	for _, p := range providers() {
		if key := p.KeyIn(env); key != "" {
			enabled, keys[p.Name] = append(enabled, p.Name), object{"options": object{"apiKey": "{env:" + key + "}"}}
		}
	}
	return object{"enabled_providers": enabled, "provider": keys}
}
