package review_test

import (
	"slices"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/review"
)

func TestCredentialsAreToldFromSettings(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        []string
	}{
		{"DB_PASSWORD", "correct horse\n", []string{"correct horse"}},
		{"GH", "ghp_a1B2c3D4e5F6g7H8i9J0k1", []string{"ghp_a1B2c3D4e5F6g7H8i9J0k1"}},
		{"DATABASE", "postgres://app:hunter22@db/shop", []string{"hunter22", "postgres://app:hunter22@db/shop"}},
		{"USE_AUTH", "false", nil},
		{"TARGET", "production", nil},
		{"SITE", "https://example.com/v2", nil},
		{"TOKEN", "", nil},
	} {
		if got := review.Credentials(wire.Env{c.name: c.value}); !slices.Equal(got, c.want) {
			t.Errorf("%s=%q gives %q", c.name, c.value, got)
		}
	}
}
