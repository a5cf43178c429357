version: "2"
run:
  tests: true
  timeout: 20m
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - gocritic
  - misspell
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        product:
          files: ["!$test", "!**/test/**"]
          deny:
          - pkg: github.com/capg-pools/capg-pools/test
            desc: the manager and the plugin have no test-only code
        simulator:
          files: ["**/test/gcesim/**"]
          deny:
          - pkg: github.com/capg-pools/capg-pools/cloud
            desc: the simulator follows Compute Engine, not the provider
          - pkg: github.com/capg-pools/capg-pools/internal
            desc: the simulator follows Compute Engine, not the provider
        planner:
          files: ["**/exp/rollout/**"]
          deny:
          - pkg: sigs.k8s.io/controller-runtime
            desc: the planner is a pure function
          - pkg: github.com/capg-pools/capg-pools/cloud
            desc: the planner is a pure function
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega]
  exclusions:
    generated: strict
    rules:
    - linters: [revive]
      path: _test\.go
      text: dot-imports
    # Tables of input hold stray spaces on purpose.
    - linters: [gocritic]
      path: _test\.go
      text: mapKey
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
