package collector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"pmdaib/internal/serve/fe"
)

// EachFabric connects, and directs the client to each of the collector's fabrics in turn, unless the target names one.
func (t Target) EachFabric(ctx context.Context, ask func(*fe.Client) error) error {
	client, err := t.Dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	// The question comes first, since its error says more of a server that is no collector.
	if err := ask(client); err != nil || t.Fabric != "" {
		return err
	}
	names, err := client.Fabrics(ctx)
	if err != nil {
		return err
	}
	for _, name := range names[min(1, len(names)):] {
		if err := client.UseFabric(ctx, name); err != nil {
			return err
		}
		if err := ask(client); err != nil {
			return err
		}
	}
	return nil
}

// AskAll asks all targets at once. The answers and the failures are in the order of the targets.
func AskAll[Answer any](targets []Target, ask func(Target) (Answer, error)) (answers []Answer, failures []error) {
	answers, failures = make([]Answer, len(targets)), make([]error, len(targets))
	var asking sync.WaitGroup
	for i, target := range targets {
		asking.Go(func() { answers[i], failures[i] = ask(target) })
	}
	asking.Wait()
	return answers, failures
}

// JoinFailures makes one error of those from [AskAll]. If there are several targets, each names its host.
func JoinFailures(targets []Target, failures []error) error {
	failures = slices.Clone(failures)
	for i, err := range failures {
		if err != nil && len(targets) > 1 {
			failures[i] = fmt.Errorf("%s: %w", targets[i].Host, err)
		}
	}
	return errors.Join(failures...)
}
