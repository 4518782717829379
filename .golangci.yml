version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        events:
          files: ["**/events/**", "!$test"]
          deny:
            - { pkg: github.com/runclerk/runclerk/orchestrator, desc: events is the bottom layer }
            - { pkg: github.com/runclerk/runclerk/workers, desc: events is the bottom layer }
            - { pkg: github.com/runclerk/runclerk/mcpfront, desc: events is the bottom layer }
            - { pkg: github.com/runclerk/runclerk/ops, desc: events is the bottom layer }
        plumbing:
          list-mode: lax
          files: ["**/ops/plumbing/**"]
          allow: [github.com/runclerk/runclerk/events, github.com/runclerk/runclerk/ops/plumbing]
          deny:
            - { pkg: github.com/runclerk/runclerk, desc: every part may import the plumbing }
        pure:
          files: ["**/events/**", "**/orchestrator/policy/*.go", "**/orchestrator/schedule/*.go", "!$test"]
          deny:
            - { pkg: os, desc: this package does no I/O }
            - { pkg: net$, desc: this package does no I/O }
            - { pkg: github.com/nats-io, desc: this package does no I/O }
        orchestrator:
          list-mode: lax
          files: ["**/orchestrator/**"]
          allow: [github.com/runclerk/runclerk/ops/plumbing]
          deny:
            - { pkg: github.com/runclerk/runclerk/workers, desc: the two meet only over NATS }
            - { pkg: github.com/runclerk/runclerk/mcpfront, desc: imports run one way }
            - { pkg: github.com/runclerk/runclerk/ops, desc: imports run one way }
        orchestrator-parts:
          files: ["**/orchestrator/*/*.go", "!$test"]
          deny:
            - { pkg: github.com/runclerk/runclerk/orchestrator/admission, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/approvals, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/auditing, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/erasure, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/callers, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/leases, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/queries, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/retention, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/sessions, desc: parts meet through interfaces }
            - { pkg: github.com/runclerk/runclerk/orchestrator/snapshots, desc: parts meet through interfaces }
        workers:
          list-mode: lax
          files: ["**/workers/**"]
          allow: [github.com/runclerk/runclerk/ops/plumbing]
          deny:
            - { pkg: github.com/runclerk/runclerk/orchestrator, desc: the two meet only over NATS }
            - { pkg: github.com/runclerk/runclerk/mcpfront, desc: imports run one way }
            - { pkg: github.com/runclerk/runclerk/ops, desc: imports run one way }
        front-ends:
          list-mode: lax
          files: ["**/mcpfront/**", "**/ops/**", "!**/ops/node/**", "!**/ops/setup/**", "!**/ops/doctor/**", "!**/ops/worktree/**"]
          allow: [github.com/runclerk/runclerk/orchestrator/client, github.com/runclerk/runclerk/workers/files]
          deny:
            - { pkg: github.com/runclerk/runclerk/orchestrator, desc: front ends hold no policy and use the client }
            - { pkg: github.com/runclerk/runclerk/workers, desc: front ends hold no policy and use the client }
            - { pkg: github.com/runclerk/runclerk/ops/node, desc: imports run one way }
            - { pkg: github.com/runclerk/runclerk/ops/setup, desc: imports run one way }
            - { pkg: github.com/runclerk/runclerk/ops/doctor, desc: imports run one way }
            - { pkg: github.com/runclerk/runclerk/ops/worktree, desc: imports run one way }
        ops:
          files: ["**/mcpfront/**", "**/ops/**"]
          deny:
            - { pkg: github.com/runclerk/runclerk/cmd, desc: imports run one way }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/runclerk/runclerk]
