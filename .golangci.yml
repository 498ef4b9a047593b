version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      # Each rule lists all that its files may import of koloni's. Tests are free.
      rules:
        # The wire types, the path matcher, the masker, the framer and the launcher.
        leaves:
          list-mode: lax
          files:
            - "${base-path}/api/wire/**"
            - "${base-path}/mounts/pathkind/**"
            - "${base-path}/internal/mask/**"
            - "${base-path}/orchestrator/framing/**"
            - "${base-path}/orchestrator/engine/native/keeper/**"
            - "!$test"
          deny: &upward
            - pkg: github.com/koloni-dev/koloni/
              desc: imports point down the table in docs/architecture.md
        internal:
          list-mode: lax
          files:
            - "${base-path}/internal/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/api/wire
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/mounts/pathkind
          deny: *upward
        netpolicy:
          list-mode: lax
          files:
            - "${base-path}/netpolicy/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/api/wire
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/mounts/pathkind
            - github.com/koloni-dev/koloni/netpolicy
          deny: *upward
        mounts:
          list-mode: lax
          files:
            - "${base-path}/mounts/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/api/wire
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/mounts
          deny: *upward
        images:
          list-mode: lax
          files:
            - "${base-path}/images/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/api/wire
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/images
            - github.com/koloni-dev/koloni/mounts
            - github.com/koloni-dev/koloni/netpolicy/
          deny: *upward
        # The last slash keeps the parts from importing the whole.
        orchestrator:
          list-mode: lax
          files:
            - "${base-path}/orchestrator/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/api/wire
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/images
            - github.com/koloni-dev/koloni/mounts
            - github.com/koloni-dev/koloni/netpolicy
            - github.com/koloni-dev/koloni/orchestrator/
          deny: *upward
        api:
          list-mode: lax
          files:
            - "${base-path}/api/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/api/
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/images
            - github.com/koloni-dev/koloni/mounts
            - github.com/koloni-dev/koloni/netpolicy
            - github.com/koloni-dev/koloni/orchestrator
          deny: *upward
        # A launch reaches the controller through the API.
        agents:
          list-mode: lax
          files:
            - "${base-path}/agents/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/agents
            - github.com/koloni-dev/koloni/api/
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/mounts
            - github.com/koloni-dev/koloni/orchestrator/
          deny: *upward
        ci:
          list-mode: lax
          files:
            - "${base-path}/ci/**"
            - "!$test"
          allow:
            - github.com/koloni-dev/koloni/agents
            - github.com/koloni-dev/koloni/api
            - github.com/koloni-dev/koloni/ci
            - github.com/koloni-dev/koloni/internal/
            - github.com/koloni-dev/koloni/images
            - github.com/koloni-dev/koloni/mounts
            - github.com/koloni-dev/koloni/netpolicy
            - github.com/koloni-dev/koloni/orchestrator
          deny: *upward
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Tests join a few short strings, where += reads better.
      - path: _test\.go$
        linters: [modernize]
        text: ^stringsbuilder
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/koloni-dev/koloni
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
