package wire

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/runclerk/runclerk/events"
)

// OpCheckArguments asks a worker whether a task's arguments and content would stay text. It fails
// with [UnsafeArgument] if the worker cannot show that they would.
const OpCheckArguments Op[CheckArguments, None] = "check-arguments"

// CheckArguments holds all that the execution would be started with.
type CheckArguments struct {
	Requested *events.Requested `json:"requested"`
	Inputs    Inputs            `json:"inputs"`
}

// ExtraName is the name of the arguments of a task that takes extra words.
const ExtraName = "args"

// IsSpecial reports whether a character is anything but a letter, a digit or one of _ . / : = @ + , -
func IsSpecial(r rune) bool {
	return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("_./:=@+,-", r)
}

// IsPlain reports whether a value has no special character. Every task takes such a value unchecked.
func IsPlain(value string) bool { return !strings.ContainsFunc(value, IsSpecial) }

// AllPlain reports whether an execution's arguments and content need no [OpCheckArguments].
func AllPlain(args []string, content map[string]string) bool {
	values := slices.AppendSeq(slices.Clone(args), maps.Values(content))
	return !slices.ContainsFunc(values, func(value string) bool { return !IsPlain(value) })
}
