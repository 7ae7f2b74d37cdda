version: "2"

run:
  build-tags: [interop, conformance, chaos, stack]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gosec
    - intrange
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - sloglint
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        catalog:
          files: ["**/services/catalog/**"]
          deny:
            - pkg: github.com/toolcrib/toolcrib/services/policy
              desc: neither service imports the other
            - pkg: github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy
              desc: the catalog knows nothing of policy
        policy:
          files: ["**/services/policy/**"]
          deny:
            - pkg: github.com/toolcrib/toolcrib/services/catalog
              desc: neither service imports the other
        pkg:
          files: ["**/pkg/**"]
          deny:
            - pkg: github.com/toolcrib/toolcrib/internal
              desc: pkg must be usable on its own
    errcheck:
      exclude-functions:
        - github.com/toolcrib/toolcrib/test/internal/rig.Refused # It asserts; the error is for further checks.
    gosec:
      excludes:
        - G101 # It takes any constant with "credential" or "secret" in its name for one.
        - G115 # Counts and sizes are bounded by limits long before they are narrowed.
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error, encoded-compare] # Tests compare JSON byte for byte on purpose.
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {begin: false, name: false}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (_test\.go$|(^|/)test/)
        linters: [gosec]
      # The protos document the RPCs.
      - path: internal/api/
        linters: [revive]
        text: "exported: exported method"

formatters:
  enable: [gofumpt, gci]
  settings:
    gci:
      sections: [standard, default, prefix(github.com/toolcrib/toolcrib)]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
