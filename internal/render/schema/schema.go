// Package schema holds the JSON schema of cluster.yaml. `make docs` makes it
// from the types and their comments, which a built program cannot read.
package schema

import _ "embed"

// Cluster is the schema.
//
//go:embed cluster.schema.json
var Cluster string
