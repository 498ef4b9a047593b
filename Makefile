GO ?= go
TSC ?= tsc
PREFIX ?= $(HOME)/.local

# Without cgo the binary is static, and starts a millisecond sooner. gRPC's trace
# pages use templates, which would keep every unused method in it.
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -tags grpcnotrace
# On macOS, containers run a Linux binary that lies beside koloni.
COMPANION = $(if $(filter darwin,$(shell $(GO) env GOOS)),bin/koloni-linux)
# The race detector needs a C compiler, which not every machine has.
RACE ?= $(shell test "$$($(GO) env CGO_ENABLED)" = 1 && echo -race)

.PHONY: build install dist test test-raced test-unraced test-engines soak lint bench clean

build:
	$(BUILD) -o bin/koloni ./cmd/koloni
	$(if $(COMPANION),GOOS=linux $(BUILD) -o $(COMPANION) ./cmd/koloni)

install: build
	install -d $(PREFIX)/bin
	install bin/koloni $(COMPANION) $(PREFIX)/bin

# docs/install.md describes these.
ARCHES ?= amd64 arm64
FORMATS ?= tar deb
DEB_COMPRESSION ?= xz
MAINTAINER ?= koloni <koloni@example.invalid>

dist:
	GO='$(GO)' BUILD='$(BUILD)' ARCHES='$(ARCHES)' FORMATS='$(FORMATS)' DEB_COMPRESSION='$(DEB_COMPRESSION)' MAINTAINER="$(MAINTAINER)" packaging/dist.sh

# The race detector would only slow these: they start no goroutine, or test another process.
UNRACED = /(e2e|internal/mask|orchestrator/policy.*|orchestrator/branches/(merge|scrub)|orchestrator/secrets/dotenv)$$

test:
	@$(MAKE) --no-print-directory -j2 --keep-going test-raced test-unraced

test-raced:
	$(GO) test $(RACE) -count=1 -timeout 30m $$($(GO) list ./... | grep -Ev '$(UNRACED)')

test-unraced:
	CGO_ENABLED=0 $(GO) test -count=1 -timeout 30m $$($(GO) list ./... | grep -E '$(UNRACED)')

# As root, with the daemons that docs/engines.md names.
test-engines:
	$(GO) test -count=1 -timeout 60m ./orchestrator/engine/docker ./orchestrator/engine/containerd/...
	$(GO) test -count=1 -timeout 60m -parallel 4 -run '^TestEveryEngine$$' ./e2e

# The tests of the six promises on each engine that can run them, and then each without its protection. The daemons need root.
.PHONY: wall
wall:
	KOLONI_TEST_SOAK=1 $(GO) test -count=1 -timeout 60m -run Conform ./orchestrator/engine/docker ./orchestrator/engine/containerd
	KOLONI_TEST_SOAK=1 $(GO) test -count=1 -timeout 120m -parallel 4 -run '^TestEveryEngine$$' ./e2e
	KOLONI_TEST_SOAK=1 $(GO) test -count=1 -timeout 120m -run '^TestEachMutantFailsItsTest$$' ./e2e

# The long forms of the tests of load and of faults. As root they count cgroups, and kill daemons too.
soak:
	KOLONI_TEST_SOAK=1 CGO_ENABLED=0 $(GO) test -count=1 -timeout 3h -v -run '^TestSoak' ./e2e ./orchestrator/engine/guest
	if [ "$$(id -u)" = 0 ]; then for engine in docker runc; do \
		KOLONI_TEST_SOAK=1 KOLONI_TEST_ENGINE=$$engine $(GO) test -count=1 -timeout 1h -v -run '^TestSoakKilledDaemons$$' ./e2e || exit; \
	done; fi

lint:
	$(GO) vet ./...
	GOARCH=arm64 $(GO) vet ./orchestrator/engine/native/keeper
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(GO) build -tags grpcnotrace -gcflags='all=-N -l -dwarf=false' ./...
	golangci-lint run
	$(TSC) -p api/web

# Without npm, the benchmark skips the other sandboxes.
bin/rivals/package.json: e2e/bench/package.json
	mkdir -p $(@D) && cp $< $@
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts || rm $@

bench: build bin/rivals/package.json
	$(BUILD) -o bin/bench ./e2e/bench
	bin/bench $(BENCHFLAGS)

# Each fuzz target in turn. `make test` runs only their seeds.
FUZZTIME ?= 30s

.PHONY: fuzz
fuzz:
	@grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' . | sed 's,/[^/]*:func,,' | sort | { failed=0; while read -r package target; do \
		echo "$$target in $$package"; \
		CGO_ENABLED=0 $(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$package </dev/null || failed=1; \
	done; exit $$failed; }

clean:
	rm -rf bin dist
