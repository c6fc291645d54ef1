# One set of build flags for everything, so that each package is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)
export KUBEADM_VSPHERE_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kubeadm-vsphere

VERSION ?= $(shell hack/version.sh)
# What `make dist` builds.
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# Narrows the tests: make e2e RUN=TestBringUp
RUN ?= .
# How many scenarios run at a time. They mostly wait, so even two cores take two.
LABS ?= 2

# Not the few lines in test/e2e/programs: checking them would mean analysing all of etcd and CoreDNS.
MODULES := . test/e2e
TAGS := realbin,e2efull,e2eupstream,benchup
# The packages that start goroutines or guard against them, wherever they are.
CONCURRENT = $(sort $(dir $(shell grep -rlE --include='*.go' --exclude='*_test.go' '^\s+go \w|\.Go\b|sync\.\w*Mutex' \
	./addons ./bootstrap ./cmd ./internal ./phases ./templates)))

.PHONY: build demo test test-race test-real e2e e2e-full e2e-upstream lab vet lint apidiff api-release bench bench-up docs dist tools help

build: ## Build bin/kubeadm-vsphere
	go build -ldflags '-s -w -X $(shell go list -m)/internal/base/build.version=$(VERSION)' -o bin/ ./cmd/kubeadm-vsphere

demo: ## Discover, check, render and plan against a simulated vCenter
	go run ./cmd/kubeadm-vsphere demo

test: ## Run the tests that need only Go
	go test -run '$(RUN)' ./...

test-race: ## Run the tests of the concurrent packages under the race detector (needs a C compiler)
	hack/install-tools.sh kubernetes etcd openssh
	CGO_ENABLED=1 go test -race -tags realbin -timeout 40m -run '$(RUN)' $(CONCURRENT)

test-real: ## Add the tests against real kubeadm, kubelet, kubectl and kube-apiserver
	hack/install-tools.sh kubernetes etcd openssh
	go test -tags realbin -timeout 20m -run '$(RUN)' ./...

# With -p 1, go test prints each scenario as it ends, not when its package does.
e2e: ## Run the install tests and the scenarios on real nodes (Linux, root)
	hack/install-tools.sh lab template
	go test -C test/e2e -p 1 -parallel $(LABS) -count 1 -timeout 150m -v -tags '$(E2E_TAGS)' -run '$(RUN)' ./...

e2e-full: E2E_TAGS := e2efull
e2e-full: e2e ## Add the slow scenarios

e2e-upstream: ## Run the scenarios on the real addons, whose programs are in PROGRAMS=DIR
	hack/install-tools.sh lab template
	go test -C test/e2e -count 1 -timeout 90m -v -tags e2eupstream -run '^TestUpstream' .

lab: ## Open a shell beside bare VMs, or run SCRIPT=FILE there; also NODES, KUBERNETES (Linux, root)
	@hack/install-tools.sh lab $(if $(filter none,$(NODES)),template)
	@go build -C test/e2e -ldflags=-w -o $(CURDIR)/bin/lab ./cmd/lab
	@exec bin/lab -nodes "$$NODES" -kubernetes "$$KUBERNETES" -script "$$SCRIPT"

vet: ## Run go vet on the product and the end-to-end tests
	for module in $(MODULES); do go vet -C $$module -tags $(TAGS) ./... || exit; done

# The linter's cache names files by their full path, so a second checkout must not share it.
lint: export GOLANGCI_LINT_CACHE := $(KUBEADM_VSPHERE_TOOLS)/lint-cache$(CURDIR)
lint: ## Run golangci-lint on the product and the end-to-end tests
	hack/install-tools.sh lint
	for module in $(MODULES); do \
		(cd $$module && $(KUBEADM_VSPHERE_TOOLS)/lint/bin/golangci-lint run --config $(CURDIR)/.golangci.yml ./...) || exit; \
	done

apidiff: ## Fail if the public Go packages break a caller of the last release
	hack/install-tools.sh apidiff
	hack/apidiff.sh

api-release: ## At a release, make today's Go API the one that apidiff compares with
	hack/install-tools.sh apidiff
	hack/apidiff.sh --release

bench: build ## Time render beside two reference clients, and print the tables of docs/performance.md
	@go run ./hack/bench -program bin/kubeadm-vsphere

# The test binary is run by itself, since go test would mix its progress into the tables.
bench-up: build ## Time up, plan and status; also ROWS, ROUNDS, SIZES, PREINSTALLED, TIMELINE (Linux, root)
	@hack/install-tools.sh lab openssh
	@go test -C test/e2e -c -ldflags=-w -tags benchup -o $(CURDIR)/bin/bench-up .
	@cd test/e2e && exec ../../bin/bench-up -test.run '^TestBenchUp$$' $(if $(ROWS),-rows '$(ROWS)') $(if $(ROUNDS),-rounds '$(ROUNDS)') \
		$(if $(SIZES),-sizes '$(SIZES)') $(if $(PREINSTALLED),-preinstalled) $(if $(TIMELINE),-timeline)

docs: ## Regenerate the reference pages
	go test ./internal/render/schema -run TestReference -update
	go test ./internal/cli -run TestReference -update
	go test ./internal/job/report -run TestReference -update

dist: ## Build binaries, packages and checksums into dist/
	hack/dist.sh dist $(VERSION) $(TARGETS)

tools: ## Install everything that the other targets use
	hack/install-tools.sh

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
