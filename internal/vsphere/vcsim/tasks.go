package vcsim

import (
	"fmt"
	"path"
	"reflect"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// startTask adds a running task to an entity's recent ones.
// The simulator's own Task.Run would lock the entity until the task ends, and so hold up whoever reads it.
func (s *Server) startTask(user, method string, entity ref) *simulator.Task {
	s.mu.Lock()
	defer s.mu.Unlock()
	entity = key(entity)
	task, now := &simulator.Task{}, time.Now()
	task.Self = ref{Type: "Task", Value: fmt.Sprint("task-0", s.inventory.nextSerial())} // the simulator's own have no leading 0
	task.Info = types.TaskInfo{
		Key: task.Self.Value, Task: task.Self, Name: method, DescriptionId: entity.Type + "." + operationIDs[method],
		Entity: &entity, EntityName: path.Base(s.inventory.paths[entity]), Reason: &types.TaskReasonUser{UserName: user},
		State: types.TaskInfoStateRunning, QueueTime: now, StartTime: &now,
	}
	s.inventory.registry.Put(task)
	return task
}

func (s *Server) endTask(task *simulator.Task, result types.AnyType, outcome fault) {
	changes := []types.PropertyChange{{Name: "info.result", Val: result}, {Name: "info.state", Val: types.TaskInfoStateSuccess}}
	if outcome != nil {
		changes = []types.PropertyChange{
			{Name: "info.error", Val: types.LocalizedMethodFault{Fault: outcome, LocalizedMessage: messageOf(outcome)}},
			{Name: "info.state", Val: types.TaskInfoStateError},
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	registry := s.inventory.registry
	changes = append(changes, types.PropertyChange{Name: "info.completeTime", Val: time.Now()})
	registry.AtomicUpdate(&simulator.Context{Map: registry}, task, changes)
}

// messageOf is the text that goes with a fault. The wording is the simulator's.
func messageOf(refusal fault) string {
	kind := reflect.TypeOf(refusal).Elem().Name()
	switch refusal := refusal.(type) {
	case *types.NoPermission:
		return "Permission to perform this operation was denied."
	case *types.DuplicateName:
		return fmt.Sprintf("The name '%s' already exists.", refusal.Name)
	case *types.InvalidArgument:
		return kind + ": " + refusal.InvalidProperty
	case *types.InvalidDeviceSpec:
		return fmt.Sprintf("%s: %s of device %d", kind, refusal.Property, refusal.DeviceIndex)
	case *types.CannotAccessNetwork:
		return kind + ": " + refusal.Backing
	case *types.SystemError:
		return kind + ": " + refusal.Reason
	}
	return kind
}
