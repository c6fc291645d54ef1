version: "2"

run:
  build-tags: [realbin, e2efull]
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
    lll:
      line-length: 140
  exclusions:
    rules:
      - {path: "_test\\.go$|^test/|^internal/base/toyaml/", linters: [forbidigo]}
    # Errors from printing, and from closing or removing on the way out.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
