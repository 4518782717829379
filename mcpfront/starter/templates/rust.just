# Agents may run the recipes in the group allow-agent, once you have run `runclerk trust`.

# Format the code
[group('allow-agent')]
fmt:
    cargo fmt --all

# Lint, with warnings as errors
[group('allow-agent')]
clippy:
    cargo clippy --all-targets -- -D warnings

# Run the tests
[group('allow-agent')]
[positional-arguments]
test *args:
    cargo test "$@"

# Build everything
[group('allow-agent')]
build:
    cargo build --all-targets
