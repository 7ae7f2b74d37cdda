version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: bin/tools/protoc-gen-go
    out: pkg/gen
    opt: paths=source_relative
  - local: bin/tools/protoc-gen-go-grpc
    out: pkg/gen
    opt: paths=source_relative
