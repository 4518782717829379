package wire

import (
	"errors"
	"fmt"
)

// A Code classifies an [Error]. Callers branch on codes, never on text.
type Code string

// The error codes.
const (
	InvalidRequest    Code = "InvalidRequest"
	InvalidArgument   Code = "InvalidArgument"
	UnsafeArgument    Code = "UnsafeArgument"
	InvalidContentKey Code = "InvalidContentKey"
	InvalidContent    Code = "InvalidContent"
	InvalidConfig     Code = "InvalidConfig"
	InvalidTool       Code = "InvalidTool"
	NoProject         Code = "NoProject"
	OutsideAllowed    Code = "OutsideAllowedDirs"
	Untrusted         Code = "Untrusted"
	ExecClosed        Code = "ExecClosed"
	SafeMode          Code = "SafeMode"
	UnknownTask       Code = "UnknownTask"
	AmbiguousTask     Code = "AmbiguousTask"
	RunnerMissing     Code = "RunnerMissing"
	RunnerTooOld      Code = "RunnerTooOld"
	NoSandbox         Code = "SandboxUnavailable"
	MissingSecret     Code = "MissingSecret"
	NotFound          Code = "NotFound"
	Conflict          Code = "Conflict"
	LimitExceeded     Code = "LimitExceeded"
	EnvNeeded         Code = "EnvNeeded"
	RerunDiffers      Code = "RerunDiffers"
	StoreFull         Code = "StoreFull"
	StoreDamaged      Code = "StoreDamaged"
	OutputRemoved     Code = "OutputRemoved"
	Unauthorized      Code = "Unauthorized"
	Forbidden         Code = "Forbidden"
	RateLimited       Code = "RateLimited"
	NoWorker          Code = "NoWorker"
	Unavailable       Code = "Unavailable"
	Internal          Code = "Internal"
)

// Codes returns them all.
func Codes() []Code {
	return []Code{
		InvalidRequest, InvalidArgument, UnsafeArgument, InvalidContentKey, InvalidContent, InvalidConfig, InvalidTool, NoProject,
		OutsideAllowed, Untrusted, ExecClosed, SafeMode, UnknownTask, AmbiguousTask, RunnerMissing, RunnerTooOld, NoSandbox,
		MissingSecret, NotFound, Conflict, LimitExceeded, EnvNeeded, RerunDiffers, StoreFull, StoreDamaged, OutputRemoved,
		Unauthorized, Forbidden, RateLimited, NoWorker, Unavailable, Internal,
	}
}

// An Error says what failed, on what, and what to do next.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Names holds the variables that an EnvNeeded error asks for, or each difference that a RerunDiffers error found.
	Names []string `json:"names,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error] with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsError returns err's message with the code of the [Error] in its chain, or with Internal.
func AsError(err error) *Error {
	out := Error{Code: Internal}
	if coded, ok := errors.AsType[*Error](err); ok {
		out = *coded
	}
	out.Message = err.Error()
	return &out
}

// Is reports whether err carries the code.
func Is(err error, code Code) bool {
	return err != nil && AsError(err).Code == code
}
