package run

import "github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"

// EventType says what an Event is about.
type EventType string

// The event types.
const (
	PhaseStarted  EventType = "phase-started"
	PhaseFinished EventType = "phase-finished"
	PhaseSkipped  EventType = "phase-skipped"
	PhaseFailed   EventType = "phase-failed"
	FindingEvent  EventType = "finding"
	PreviewEvent  EventType = "preview"
)

// Event is one step of a run's progress.
type Event struct {
	Type  EventType `json:"type"`
	Phase string    `json:"phase,omitempty"`
	// Message is a phase's summary, the error that it failed with, or the text of a preview.
	Message string             `json:"message,omitempty"`
	Finding *bootstrap.Finding `json:"finding,omitempty"`
}

func (c *Context) emit(event Event) {
	if c.options.Events != nil {
		c.options.Events(event)
	}
}

// Preview shows what the run is about to change.
func (c *Context) Preview(text string) { c.emit(Event{Type: PreviewEvent, Message: text}) }
