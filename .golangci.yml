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
    - misspell
    - staticcheck
    - unconvert
    - unused
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^yaml\.(Marshal|JSONToYAML)$
          pkg: ^sigs\.k8s\.io/yaml$
          msg: it garbles some text; use internal/toyaml
  exclusions:
    rules:
      - {path: "_test\\.go$|^test/", linters: [forbidigo]}
    # Errors from printing, and from closing or removing on the way out.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
