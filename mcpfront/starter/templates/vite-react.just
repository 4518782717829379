# Agents may run the recipes in the group allow-agent, once you have run `runclerk trust`.

# Lint the code
[group('allow-agent')]
lint:
    npx --no-install eslint .

# Check the types
[group('allow-agent')]
typecheck:
    npx --no-install tsc -b --noEmit

# Run the tests once
[group('allow-agent')]
[positional-arguments]
test *args:
    npx --no-install vitest run "$@"

# Build for production
[group('allow-agent')]
build:
    npx --no-install vite build
