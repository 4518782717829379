// Package wire defines what crosses NATS: subjects, commands, replies, the task catalog and the
// error codes. It holds no policy and no state, does no I/O, and none of its types is stored in the log.
package wire
