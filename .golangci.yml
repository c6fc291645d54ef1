version: "2"

run:
  build-tags: [realbin, e2efull, e2eupstream, benchup]
  timeout: 20m

linters:
  default: none
  enable:
    - errcheck
    - errorlint
    - forbidigo
    - govet
    - ineffassign
    - lll
    - misspell
    - staticcheck
    - unconvert
    - unused
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^yaml\.(Marshal\w*|Dump\w*|JSONToYAML|NewEncoder\w*|String|RNode\.(Must)?String)$
          pkg: ^(sigs\.k8s\.io/(kustomize/kyaml/)?yaml|go\.yaml\.in/yaml/v\d|gopkg\.in/yaml\.v\d)$
          msg: only internal/base/toyaml writes YAML
        - pattern: ^host\.Host\.Flock$
          pkg: /internal/node/host$
          msg: take the node's lock with reconfig.Trial.Lock, which first undoes a kubelet change that was cut off
    lll:
      line-length: 140
  exclusions:
    rules:
      - {path: "_test\\.go$|^test/", linters: [forbidigo]}
      - {path: ^internal/base/toyaml/, text: writes YAML, linters: [forbidigo]}
      - {path: ^internal/node/reconfig/, text: Flock, linters: [forbidigo]}
    # Errors from printing, and from closing or removing on the way out.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
