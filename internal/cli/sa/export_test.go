package sa

import "context"

// AskOmniPath is [AskServer] for a Fabric Executive, without the connection.
func AskOmniPath(ctx context.Context, source Source, outputType string, options map[string]string) (*Result, error) {
	query, err := omniPath.prepare(outputType, options)
	if err != nil {
		return nil, err
	}
	return query.run(ctx, &session{source: source, omniPath: source})
}
