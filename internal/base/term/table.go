package term

import (
	"cmp"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Table prints rows in columns, as kubectl does. An empty cell shows as a dash.
func Table(w io.Writer, header []string, rows [][]string) {
	columns := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := lists.Map(row, func(cell string) string { return cmp.Or(Line(cell), "-") })
		_, _ = io.WriteString(columns, strings.Join(cells, "\t")+"\n")
	}
	_ = columns.Flush()
}

// List joins names for a message, and counts those beyond the first few.
func List(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + " and " + Count(len(names)-most, "other")
}
