package codex

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

// moveSecrets takes the keys and headers out of config, which is written to a file. It returns env with them, where Codex finds them too.
func moveSecrets(config table, env agents.Env) agents.Env {
	moved := 0
	variableFor := func(value string) string {
		moved++
		name := "KOLONI_CODEX_SECRET_" + strconv.Itoa(moved)
		env = env.With(name + "=" + value)
		return name
	}
	for _, value := range part(config, "model_providers") {
		provider, _ := value.(table)
		if token, set := provider["experimental_bearer_token"].(string); set && provider["env_key"] == nil {
			provider["env_key"] = variableFor(token)
		}
		fromEnv := table{}
		maps.Copy(fromEnv, part(provider, "env_http_headers"))
		for header, value := range part(provider, "http_headers") {
			text, _ := value.(string)
			if variable, _ := fromEnv[header].(string); env.Get(variable) == "" { // One that is set wins.
				fromEnv[header] = variableFor(text)
			}
			provider["env_http_headers"] = fromEnv
		}
		delete(provider, "experimental_bearer_token")
		delete(provider, "http_headers")
	}
	for key, signal := range map[string]string{"exporter": "LOGS", "trace_exporter": "TRACES", "metrics_exporter": "METRICS"} {
		for _, value := range part(part(config, "otel"), key) {
			exporter, _ := value.(table)
			if headers := part(exporter, "headers"); len(headers) > 0 {
				env = env.With("OTEL_EXPORTER_OTLP_" + signal + "_HEADERS=" + headerList(headers))
				delete(exporter, "headers")
			}
		}
	}
	return env
}

// headerList writes headers as OpenTelemetry's variables hold them.
func headerList(headers table) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value, _ := headers[name].(string)
		pairs = append(pairs, name+"="+url.PathEscape(value))
	}
	return strings.Join(pairs, ",")
}
