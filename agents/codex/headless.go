package codex

import (
	"cmp"

	"github.com/koloni-dev/koloni/agents"
)

func openAI() agents.Provider {
	return agents.Provider{Keys: []string{"CODEX_API_KEY", "OPENAI_API_KEY"}, Base: "https://api.openai.com/v1", BaseVariable: "OPENAI_BASE_URL"}
}

func checkHeadless(args []string) error {
	chosen, err := readArgs(args)
	return cmp.Or(err, agents.OnlyFlags("codex", len(chosen.words) > 0, chosen.pick != "" || len(chosen.pickFlags) > 0))
}

// headlessConfig takes the place of a person's. With a provider of its own, either key's variable and any address will do.
func headlessConfig(env agents.Env) table {
	p, off := openAI(), table{"enabled": false}
	return table{
		"model_provider": agents.ServerName, "analytics": off, "feedback": off,
		"model_providers": table{agents.ServerName: table{"name": "model", "base_url": cmp.Or(env.Get(p.BaseVariable), p.Base), "env_key": p.KeyIn(env)}},
	}
}
