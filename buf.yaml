version: v2
modules:
  - path: proto
    lint:
      use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
    breaking:
      use: [FILE]
  - path: third_party
    lint:
      ignore: [third_party]
