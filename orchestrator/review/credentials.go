package review

import (
	"net/url"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// minCredentialBytes keeps a value such as "false" from being masked wherever a command has that word.
const minCredentialBytes = 6

// token is a run of letters and digits that is longer than any word.
var token = lazy.Regexp(`[A-Za-z0-9]{20}`)

// Credentials returns the values of a caller's variables that look like credentials, and the passwords of their URLs.
// It takes fewer for such than [Variables] does, since a needless mask in a command cannot be taken back.
func Credentials(passed wire.Env) (values []string) {
	for name, value := range passed {
		value = strings.TrimSpace(value)
		password := passwordOf(value)
		if len(password) >= minCredentialBytes {
			values = append(values, password)
		}
		random := token().MatchString(value) && strings.ContainsAny(value, "0123456789")
		if len(value) >= minCredentialBytes && (password != "" || random || credential().MatchString(name)) {
			values = append(values, value)
		}
	}
	return values
}

func passwordOf(value string) string {
	u, err := url.Parse(value)
	if err != nil {
		return ""
	}
	password, _ := u.User.Password()
	return password
}
