// Package docs holds the pages of the manual that the binary itself serves.
package docs

import _ "embed"

// ExecutionModel is the guide that the info tool points agents to.
//
//go:embed execution-model.md
var ExecutionModel string
