package console

import "github.com/runclerk/runclerk/events/wire"

// rerunPage asks whether to run an execution again although it would not be the same.
type rerunPage struct {
	ID          string
	Differences []string
}

func (v *visit) rerun() error {
	id := v.r.PathValue("id")
	again, err := v.client.Rerun(v.r.Context(), wire.Rerun{
		Submission: wire.Submission{Client: "console", Source: v.client.Source("")}, Of: id, Anyway: v.r.PostFormValue("anyway") != "",
	})
	if wire.Is(err, wire.RerunDiffers) {
		return v.show("rerun", "Run again?", rerunPage{id, wire.AsError(err).Names})
	} else if err == nil {
		v.redirect("/executions/" + again.Execution.ID)
	}
	return err
}
