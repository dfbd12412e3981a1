# `make targets` lists the targets.

VERSION ?= $(shell scripts/version.sh)
ARCHES ?= amd64 arm64 ppc64le
DIST ?= dist

GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# With real prerequisites, `sudo make install` after `make` needs no Go.
SOURCES := $(shell find * -path build -prune -o -path dist -prune -o -type f ! -path pmdaib ! -name '* *' -print) \
	$(wildcard .git/logs/HEAD .git/refs/tags/*)

.PHONY: build generate deps lint test test-pcp7 bench soak demo install uninstall dist clean targets
.DELETE_ON_ERROR:
.NOTPARALLEL:

build: build/bundle/pmdaib ## build ./pmdaib and all that is installed with it

pmdaib: $(SOURCES)
	$(GO_BUILD) -o $@ ./cmd/pmdaib
	@touch $@

build/bundle/pmdaib: pmdaib
	packaging/bundle.sh pmdaib $(@D)

generate: ## rewrite the generated files
	go generate ./...

deps: ## install what the tests need (Debian or Ubuntu; uses sudo)
	scripts/deps.sh test

lint: ## run go vet and golangci-lint, and check the generated files
	scripts/deps.sh lint
	go vet ./...
	build/tools/golangci-lint run ./...
	scripts/check-generated.sh

# Packages that start real daemons run one at a time, so as not to starve them.
# These two run on a simulated clock, and take what time the others leave.
SIMULATED = pmdaib/test/findings pmdaib/test/soak
FULL_TEST = go test -count 1 -p 1 -timeout 30m

# The race tests get one processor. On more, Go 1.26's race detector crashes when two
# goroutines of a synctest bubble select on timers that are already due.
test: deps lint ## install what is missing, lint, and run every test
	go test -count 1 -short -race -cpu 1 -timeout 20m ./...
	nice $(FULL_TEST) $(SIMULATED) & simulated=$$!; \
		$(FULL_TEST) $$(go list ./... | grep -vxF $(addprefix -e ,$(SIMULATED))); status=$$?; \
		wait $$simulated && exit $$status

# CI leaves this out, since sid can break it with no change here.
test-pcp7: ## run the tests that use PCP against Debian sid's PCP 7 (uses sudo)
	scripts/test-pcp7.sh

bench: deps ## time pmdaib beside its peers
	go test ./bench -run '^$$' -bench . -benchtime 1x -timeout 90m -v

soak: deps ## run the agent on a changing fabric, for 20 minutes and for a simulated month
	PMDAIB_SOAK=20m go test ./test/soak ./test/findings -count 1 -run Soak -timeout 60m

demo: pmdaib ## show live rates from a simulated fabric; installs PCP if missing
	scripts/deps.sh demo
	./pmdaib demo

install: build ## copy the agent into PCP's folder (PREFIX, DESTDIR)
	build/bundle/install.sh

uninstall: build ## unregister and delete the agent, keeping its config
	build/bundle/install.sh --uninstall

dist: build ## make .deb, .rpm and .tar.gz packages in dist/ (ARCHES)
	scripts/deps.sh dist
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(GO_BUILD) -o build/$$arch/pmdaib ./cmd/pmdaib && \
		packaging/package.sh build/bundle build/$$arch/pmdaib $(VERSION) $$arch $(DIST) || exit; \
	done

clean: ## delete everything built or downloaded
	rm -rf pmdaib build dist

targets:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12
