package mcpfront

import (
	"context"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type httpContextKey struct{}

// Handler serves Streamable HTTP, in every version of the protocol and with no sessions. Each
// request's context must carry the caller's client, and its Host and Origin must have been checked.
func (s *Server) Handler() http.Handler {
	s.mcp.AddReceivingMiddleware(endingWithRequest, withoutPrompts)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.mcp }, &mcp.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxLineBytes,
		DisableLocalhostProtection: true, // It would refuse a proxy on the same machine.
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), httpContextKey{}, r.Context())))
	})
}

// endingWithRequest ends a wait when its HTTP request is dropped. The SDK passes on the values of that request's
// context, but not its cancellation.
func endingWithRequest(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if request, ok := ctx.Value(httpContextKey{}).(context.Context); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(request, cancel)()
		}
		return next(ctx, method, req)
	}
}

// withoutPrompts keeps the SDK from answering for a capability that the server does not declare.
func withoutPrompts(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if strings.HasPrefix(method, "prompts/") {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "runclerk has no prompts"}
		}
		return next(ctx, method, req)
	}
}

// EndWaits makes every open call answer now, with the current status of its work.
func (s *Server) EndWaits() { s.close() }
