version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    # Imports point one way. Each rule lists the packages of ours that a layer may use.
    depguard:
      rules:
        # No goroutine, lock, clock or I/O, and no raft but for its errors.
        pure:
          list-mode: strict
          files: ["**/ack/*.go", "**/dedup/*.go", "**/session/*.go", "!**/ack/outcome.go", "!$test"]
          allow: [cmp, errors, fmt, iter, maps, slices, strconv, time, github.com/raftonce/raftonce/dedup]
        # What everything else stands on.
        ground:
          list-mode: lax
          files: ["**/ack/*.go", "**/internal/wire/*.go", "**/internal/pack/*.go", "**/internal/queue/*.go", "**/internal/readindex/*.go", "**/internal/raftapi/*.go", "**/internal/health/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/ack
            - github.com/raftonce/raftonce/internal/queue
        # These know raft, and nothing of sessions or commands.
        raft:
          list-mode: lax
          files: ["**/transport/*.go", "**/internal/storage/*.go", "**/internal/failover/*.go", "**/internal/wal/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/internal/wal
            - github.com/raftonce/raftonce/internal/wire
            - github.com/raftonce/raftonce/internal/queue
            - github.com/raftonce/raftonce/internal/raftapi
            - github.com/raftonce/raftonce/internal/health
        # A client knows nothing of a node.
        client:
          list-mode: lax
          files: ["**/internal/client/*.go", "**/internal/tcp/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/ack
            - github.com/raftonce/raftonce/internal/queue
            - github.com/raftonce/raftonce/internal/tcp
            - github.com/raftonce/raftonce/internal/wire
        # The replicated state knows of no connection, and of no leader.
        replica:
          list-mode: lax
          files: ["**/internal/replica/*.go", "**/fsm/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/ack
            - github.com/raftonce/raftonce/dedup
            - github.com/raftonce/raftonce/session
            - github.com/raftonce/raftonce/internal/health
            - github.com/raftonce/raftonce/internal/queue
            - github.com/raftonce/raftonce/internal/replica
            - github.com/raftonce/raftonce/internal/storage
            - github.com/raftonce/raftonce/internal/wire
        # The outbox reads the state, and is a client of other clusters. It reaches the log only through its own interface.
        outbox:
          list-mode: lax
          files: ["**/internal/outbox/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/ack
            - github.com/raftonce/raftonce/internal/client
            - github.com/raftonce/raftonce/internal/queue
            - github.com/raftonce/raftonce/internal/replica
            - github.com/raftonce/raftonce/internal/wire
        # The leader reaches raft and the members only through its own interfaces.
        leader:
          list-mode: lax
          files: ["**/internal/leader/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/ack
            - github.com/raftonce/raftonce/internal/wire
            - github.com/raftonce/raftonce/internal/queue
            - github.com/raftonce/raftonce/internal/raftapi
            - github.com/raftonce/raftonce/internal/health
            - github.com/raftonce/raftonce/session
            - github.com/raftonce/raftonce/internal/outbox
            - github.com/raftonce/raftonce/internal/replica
            - github.com/raftonce/raftonce/internal/tcp
        # A member knows nothing of the leader, or of clients.
        member:
          list-mode: lax
          files: ["**/internal/member/*.go", "!$test"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow:
            - github.com/raftonce/raftonce/ack
            - github.com/raftonce/raftonce/internal/wire
            - github.com/raftonce/raftonce/internal/queue
            - github.com/raftonce/raftonce/internal/raftapi
            - github.com/raftonce/raftonce/internal/health
            - github.com/raftonce/raftonce/transport
            - github.com/raftonce/raftonce/internal/failover
            - github.com/raftonce/raftonce/internal/readindex
            - github.com/raftonce/raftonce/internal/replica
            - github.com/raftonce/raftonce/internal/storage
            - github.com/raftonce/raftonce/internal/tcp
        # This example shows what the three pure packages do alone.
        ownfsm:
          list-mode: lax
          files: ["**/examples/ownfsm/*.go"]
          deny: [{ pkg: github.com/raftonce/raftonce }]
          allow: [github.com/raftonce/raftonce/ack, github.com/raftonce/raftonce/dedup, github.com/raftonce/raftonce/session]
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disable-checks-on-methods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
