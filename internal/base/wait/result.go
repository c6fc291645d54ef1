package wait

import "context"

// Result returns what compute makes of its input, or the context's cause as soon as that ends. It is for
// work that cannot be interrupted, such as kustomize's. That then goes on unheeded, so it must change nothing.
func Result[In, Out any](ctx context.Context, compute func(In) (Out, error), input In) (Out, error) {
	var result, none Out
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = compute(input)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
