package mise

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// These rules do not resolve versions, which is mise's work. They bound what an installer can
// pass off as the version that was asked for.

var (
	numeric = lazy.Regexp(`^v?\d`)
	numbers = lazy.Regexp(`\d+`)
)

// answers reports whether a version could be what a request resolves to.
// A word, such as "latest" or an alias, can resolve to any.
func answers(version, request string) bool {
	if strings.HasPrefix(version, ".") {
		return false
	}
	request = strings.TrimPrefix(request, "prefix:")
	return !numeric().MatchString(request) || begins(strings.TrimPrefix(version, "v"), strings.TrimPrefix(request, "v"))
}

// begins reports whether prefix is the start of version, and does not end inside a number.
func begins(version, prefix string) bool {
	rest, ok := strings.CutPrefix(version, prefix)
	return ok && (rest == "" || rest[0] < '0' || rest[0] > '9')
}

// standsFor reports whether name is one of the short names that mise gives a version.
func standsFor(name, version string) bool {
	flavour, latest := strings.CutSuffix(name, "latest") // as in temurin-latest
	return begins(version, name) || latest && strings.HasPrefix(version, flavour) || strings.HasPrefix(name, "lts")
}

// compareVersions orders two versions by the numbers in them.
func compareVersions(a, b string) int {
	return slices.CompareFunc(numbers().FindAllString(a, -1), numbers().FindAllString(b, -1), func(x, y string) int {
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	})
}
