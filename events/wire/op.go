package wire

// Protocol is the version of this package's messages. Peers must agree on it.
const Protocol = 2

// MaxMessageBytes bounds one message. The largest are the catalogs of very large projects.
const MaxMessageBytes = 32 << 20

// An Op names an operation, and fixes the types of its request and its reply.
type Op[Req, Resp any] string

// None is an empty request or reply.
type None struct{}

// Bytes is a request or reply of raw bytes.
type Bytes []byte

// MarshalBinary returns the bytes, uncopied.
func (b Bytes) MarshalBinary() ([]byte, error) { return b, nil }

// UnmarshalBinary keeps the message's own memory, which nothing else uses.
func (b *Bytes) UnmarshalBinary(data []byte) error {
	*b = data
	return nil
}
