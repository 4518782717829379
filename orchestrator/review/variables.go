package review

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

var (
	credential = lazy.Regexp(`(?i)PASS|PWD?(\b|_)|TOKEN|SECRET|KEY|AUTH|CRED|PRIVATE|SALT|SEED|COOKIE|SESSION|(\b|_)(PIN|OTP|PAT)(\b|_)`)
	word       = lazy.Regexp(`[\pL\pN]+`)
	plainWord  = lazy.Regexp(`^([A-Z]?[a-z]{1,12}|[A-Z]{1,12}|v?\d{1,4})$`)
)

// Variables returns what a reviewer may see of the variables that a caller passes to a task.
//
// A reviewer must see a setting such as TARGET=production, and must not get the caller's credentials,
// which go by any name. So a value is hidden unless it is plainly a setting.
func Variables(passed wire.Env) (list []wire.Variable) {
	for _, name := range slices.Sorted(maps.Keys(passed)) {
		value := passed[name]
		if isSetting(name, value) {
			list = append(list, wire.Variable{Name: name, Value: value})
		} else {
			list = append(list, wire.Variable{Name: name, Value: origin(value), Hidden: true})
		}
	}
	return list
}

// isSetting reports whether a value has only short words and small numbers, and nothing suggests a
// credential. A colon does, as in user:password.
func isSetting(name, value string) bool {
	if value != "" && credential().MatchString(name+" "+value) || strings.Contains(value, ":") {
		return false
	}
	return !slices.ContainsFunc(word().FindAllString(value, -1), func(w string) bool { return !plainWord().MatchString(w) })
}

// origin returns the scheme and host of a URL, or "" for any other value. With a stray @, what is
// parsed as the host may be part of a password.
func origin(value string) string {
	u, err := url.Parse(value)
	if err != nil || u.Scheme == "" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || strings.ContainsAny(u.Host, ";=") {
		return ""
	}
	return u.Scheme + "://" + u.Host
}
