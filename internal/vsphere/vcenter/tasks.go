package vcenter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/task"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

const (
	taskInterval = 250 * time.Millisecond
	// lostReplyPause lets a request that is still on its way show up as a task.
	lostReplyPause = time.Second
	// maxRounds is how often a step may look and write.
	maxRounds = 4

	stillRunningFix = "see the task in the vSphere Client; it goes on, and the next run waits for it. Allow more time with --timeout"
)

// runTask sends a write that starts a task on an entity, and waits for the task's end.
// If the reply is lost, it waits for all that runs on the entity, so that the next look shows what has happened.
func (s *sender) runTask(ctx context.Context, what string, entity ref, start func(context.Context) (ref, error)) error {
	return s.send(ctx, what, func(writeCtx context.Context) error {
		var started ref
		err := s.session.vimLogin.do(ctx, func() (err error) {
			started, err = start(writeCtx) // an expired session has refused it, so it may be sent again
			return err
		})
		if err == nil {
			err = s.awaitTask(ctx, normalizeRef(started))
		}
		if isLostReply(err) || fault.Is(err, &types.TaskInProgress{}) {
			pause(ctx, lostReplyPause)
			if unsettled := s.awaitOtherTasks(ctx, entity); unsettled != nil {
				return unsettled
			}
		}
		return err
	})
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// converge runs a step that looks at vCenter and then writes what is missing.
// It runs the step again if the write's result is unknown, or if somebody changed the entity after the look.
func converge(ctx context.Context, step func() error) error {
	for round := 1; ; round++ {
		err := step()
		if round == maxRounds || ctx.Err() != nil || !isLostReply(err) && !isOvertaken(err) {
			return err
		}
	}
}

func isOvertaken(err error) bool {
	return isFault(err,
		&types.ConcurrentAccess{}, &types.TaskInProgress{}, &types.InvalidPowerState{}, &types.DuplicateName{}, &types.ManagedObjectNotFound{})
}

func isFault(err error, kinds ...types.BaseMethodFault) bool {
	return err != nil && slices.ContainsFunc(kinds, func(kind types.BaseMethodFault) bool { return fault.Is(err, kind) })
}

func (s *sender) awaitTask(ctx context.Context, started ref) error {
	s.awaited.Store(started, true)
	defer s.awaited.Delete(started)
	return wait.Until(ctx, taskInterval, func(ctx context.Context) error {
		infos, err := s.readTasks(ctx, []ref{started})
		switch {
		case err != nil:
			return unlessHopeless(err)
		case len(infos) == 0:
			return wait.Permanent(lostReplyError{fmt.Errorf("vCenter no longer knows %s, as after a restart", started.Value)})
		case isUnderWay(infos[0]):
			return stillRunning(infos[0])
		case infos[0].State == types.TaskInfoStateSuccess:
			return nil
		}
		return wait.Permanent(failureOf(infos[0]))
	})
}

func failureOf(info types.TaskInfo) error {
	if info.Error == nil || info.Error.Fault == nil {
		return fmt.Errorf("%s has failed, and vCenter gives no reason", info.Key)
	}
	if info.Error.LocalizedMessage == "" {
		info.Error.LocalizedMessage = fmt.Sprintf("%T", info.Error.Fault)
	}
	return task.Error{LocalizedMethodFault: info.Error}
}

// awaitOtherTasks waits for the tasks that are now under way on an entity, but not for later ones, nor for those that runTask waits for.
func (s *sender) awaitOtherTasks(ctx context.Context, entity ref) error {
	recent := types.PropertySpec{Type: entity.Type, PathSet: []string{"recentTask"}}
	found, err := readEach(ctx, s.session, []ref{entity}, recent, func(o object) []ref { return o.links("recentTask") })
	if err != nil {
		return s.readError(ctx, err)
	}
	tasks := slices.Concat(found...)
	return wait.Until(ctx, taskInterval, func(ctx context.Context) error {
		infos, err := s.readTasks(ctx, slices.DeleteFunc(slices.Clone(tasks), s.isAwaited))
		if err != nil {
			return unlessHopeless(err)
		}
		if infos = lists.Filter(infos, isUnderWay); len(infos) == 0 {
			return nil
		}
		tasks = lists.Map(infos, func(info types.TaskInfo) ref { return normalizeRef(info.Task) })
		return stillRunning(infos[0])
	})
}

func (s *sender) isAwaited(task ref) bool {
	_, awaited := s.awaited.Load(task)
	return awaited
}

func (s *sender) readTasks(ctx context.Context, tasks []ref) ([]types.TaskInfo, error) {
	infos, err := readEach(ctx, s.session, tasks, types.PropertySpec{Type: "Task", PathSet: []string{"info"}}, func(o object) types.TaskInfo {
		return property[types.TaskInfo](o, "info")
	})
	return lists.Filter(infos, func(info types.TaskInfo) bool { return info.State != "" }), s.readError(ctx, err)
}

func isUnderWay(info types.TaskInfo) bool {
	return info.State == types.TaskInfoStateQueued || info.State == types.TaskInfoStateRunning
}

func stillRunning(info types.TaskInfo) error {
	return diag.WithFix(fmt.Errorf("%s (%s on %s) is still %s", info.Key, info.DescriptionId, info.EntityName, info.State), stillRunningFix)
}

// unlessHopeless lets a wait outlast a vCenter that is away for a while.
func unlessHopeless(err error) error {
	if _, untrusted := errors.AsType[*UntrustedError](err); untrusted || IsRejected(err) {
		return wait.Permanent(err)
	}
	return err
}

func (s *sender) readError(ctx context.Context, err error) error {
	return wrapError(ctx, s.session.server, err)
}
