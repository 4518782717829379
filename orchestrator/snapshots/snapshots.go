// Package snapshots says whose files are whose: which repository a project's name belongs to, what was
// pushed under it, who may send and fetch its snapshots, who pays for them, and which must be kept.
//
// It never looks into a snapshot's config, which is for package projects. The blobs are in store/blobs.
package snapshots

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// Tokens tells the holders of tokens from the other actors.
type Tokens interface{ HasToken(actor string) bool }

// Workers knows in which projects a principal's workers have been given something to do.
type Workers interface {
	WorksOn(principal, project string) bool
}

// Reviews names the snapshots that later reviews are compared with. It is called with the decision lock held.
type Reviews interface{ Pinned(project string) []string }

// Trusts says whether a project has any trusted config, and names the snapshot that was last trusted.
// It is called with the decision lock held.
type Trusts interface {
	Any(project string) bool
	Pinned(project string) []string
}

// Config describes the service.
type Config struct {
	Core    *core.Core
	Store   *store.Store
	Tokens  Tokens
	Workers Workers
	Reviews Reviews
	Trusts  Trusts
	Quota   int64 // bytes, for each actor
	// Retention is how long a snapshot is kept after its last use.
	Retention time.Duration
	Clustered bool
}

// A Service stands between callers and the stored snapshots.
type Service struct {
	Config
	// The decision lock guards these.
	origins origins
	pushes  pushes
	results map[string]result // by execution; the next offer drops those that are over
}

// New returns a service that knows the names and the pushes in the core's log.
func New(config Config) *Service {
	svc := &Service{Config: config, origins: origins{}, pushes: pushes{}, results: map[string]result{}}
	svc.Core.Attach(svc.origins)
	svc.Core.Attach(svc.pushes)
	return svc
}

// blobsOf returns a project's blobs, if the caller may use them. A worker may once it has been
// given something to do in that project.
func (svc *Service) blobsOf(c access.Caller, project string) (*blobs.Set, error) {
	inFolder := c.Local() && filepath.IsAbs(project) // Such a project is named by its path.
	if err := wire.CheckProjectName(project); err != nil && !inFolder {
		return nil, err
	}
	if !c.Sees(project) || c.Role == events.Worker && !svc.Workers.WorksOn(c.Principal, project) {
		return nil, wire.Errorf(wire.Forbidden, "the token %s is not for the project %s: ask the server's admin, or set project in %s to the right name", c.Actor, project, wire.PolicyFile)
	}
	return svc.Store.Blobs.Project(project), nil
}

// Offer returns the blobs of a snapshot that the sender has yet to upload.
func (svc *Service) Offer(ctx context.Context, c access.Caller, offer wire.Offer) (lacking wire.Lacking, err error) {
	project, err := svc.namedBlobs(c, offer.Project, offer.Naming)
	err = cmp.Or(err, svc.Store.Room(store.Command))
	if err == nil {
		svc.pinResult(c, offer)
		lacking.Blobs, err = project.Offer(ctx, svc.uploader(ctx, c, offer.Execution, offer.Project), offer.Root, offer.Fresh)
	}
	return lacking, err
}

// Upload stores blobs, within the quota of whoever pays for them.
func (svc *Service) Upload(ctx context.Context, c access.Caller, upload wire.Upload) (wire.None, error) {
	project, err := svc.blobsOf(c, upload.Project)
	err = cmp.Or(err, svc.Store.Room(store.Output))
	if err == nil {
		err = project.Upload(ctx, svc.uploader(ctx, c, upload.Execution, upload.Project), upload.Pack)
	}
	return wire.None{}, err
}

// Fetch returns some of a project's blobs, as a pack.
func (svc *Service) Fetch(ctx context.Context, c access.Caller, fetch wire.Fetch) (wire.Bytes, error) {
	project, err := svc.blobsOf(c, fetch.Project)
	if err != nil {
		return nil, err
	}
	found, err := project.Fetch(ctx, fetch.Blobs)
	return tree.Pack(found), err
}
