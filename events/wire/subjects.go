package wire

import "strings"

// Local is the principal of whoever owns the data directory.
const Local = "local"

// A message never says who published it, so the principal is part of each subject, and the broker
// lets a connection use only its own.
const (
	apiRoot    = "api."
	workerRoot = "worker."
	inboxRoot  = "inbox."
)

// API returns the prefix of the subjects on which a principal calls the orchestrator.
func API(principal string) string { return apiRoot + principal }

// Inbox returns the prefix of the subjects on which a principal gets its replies.
func Inbox(principal string) string { return inboxRoot + principal }

// WorkerPrefix returns the prefix of the subjects on which the orchestrator calls one worker.
func WorkerPrefix(instance string) string { return workerRoot + instance }

// Instance returns the full name of one life of a worker. It holds the principal, so that nobody
// else can speak for it.
func Instance(principal, id string) string { return principal + "." + id }

// Split returns the principal and the operation that a subject names.
func Split(subject string) (principal, op string) {
	_, rest, _ := strings.Cut(subject, ".")
	principal, _, _ = strings.Cut(rest, ".")
	return principal, subject[strings.LastIndexByte(subject, '.')+1:]
}
