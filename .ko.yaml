# ko's default base image is static and runs as user 65532.
defaultPlatforms:
- linux/amd64
- linux/arm64
builds:
- id: manager
  main: .
  ldflags:
  - -s -w
