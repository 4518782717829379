# Agents may run the recipes in the group allow-agent, once you have run `runclerk trust`.

# Format the code
[group('allow-agent')]
fmt:
    gofmt -l -w .

# Report suspicious code
[group('allow-agent')]
vet:
    go vet ./...

# Run the tests; it takes flags too, as in: -run 'A|B' ./...
[group('allow-agent')]
[positional-arguments]
test *packages='./...':
    go test "$@"

# Build everything
[group('allow-agent')]
build:
    go build ./...
