package recovery

import (
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Metrics is the state of a watcher, for Prometheus and for its report. The zero value is ready, and safe for concurrent use.
type Metrics struct {
	mu                                 sync.Mutex
	canAct, canFence, leader, rejected bool
	lastLogin, lastPass                time.Time
	// passTrouble says why the last pass could not do its work.
	passTrouble error
	down        int
	events      map[string]int
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("kubeadm_vsphere_watcher_"+name, help, labels, nil)
}

var (
	canActDesc    = describe("can_act", "1 if this watcher acts, or is ready to take over.")
	canFenceDesc  = describe("can_fence", "1 if fencing is on, and this watcher can act and has proved its fencing login.")
	leaderDesc    = describe("leader", "1 if this watcher is the one that acts.")
	rejectedDesc  = describe("login_rejected", "1 if vCenter has rejected the present login.")
	lastLoginDesc = describe("last_login_timestamp_seconds", "When a login to every vCenter last worked, or 0.")
	lastPassDesc  = describe("last_pass_timestamp_seconds", "When this watcher last looked at the nodes, or 0.")
	downDesc      = describe("nodes_down", "The nodes that are not Ready. Only the leader counts them.")
	eventsDesc    = describe("events_total", "The Events that this watcher has raised on Nodes.", "reason")
)

// eventReasons lets each counter start at 0, without which Prometheus misses its first increase.
var eventReasons = []string{
	"RecoveryPending", "Recovering", "VolumesReleased", "RecoveryRefused", "RecoveryPaused", "BackInService",
	"FencingPending", "Fenced", "FencingRefused", "FencingFailed",
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(m, descriptions)
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for description, value := range map[*prometheus.Desc]float64{
		canActDesc: oneIf(m.canAct), canFenceDesc: oneIf(m.canFence), leaderDesc: oneIf(m.leader), rejectedDesc: oneIf(m.rejected),
		lastLoginDesc: timestamp(m.lastLogin), lastPassDesc: timestamp(m.lastPass), downDesc: float64(m.down),
	} {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value)
	}
	for _, reason := range eventReasons {
		metrics <- prometheus.MustNewConstMetric(eventsDesc, prometheus.CounterValue, float64(m.events[reason]), reason)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func timestamp(t time.Time) float64 { return float64(max(t.Unix(), 0)) }

// Serve answers at /metrics until stop is called, which also closes the listener.
func (m *Metrics) Serve(listener net.Listener) (stop func()) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // a failed scrape shows it, and recovery must go on
	return func() {
		_ = server.Close()
		serving.Wait()
	}
}

func (m *Metrics) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *Metrics) loggedIn() { m.update(func() { m.lastLogin = time.Now() }) }

func (m *Metrics) judged(problem error, fencingProved bool) {
	m.update(func() {
		m.canAct, m.canFence, m.rejected = problem == nil, problem == nil && fencingProved, vcenter.IsRejected(problem)
	})
}

func (m *Metrics) sawDown(nodes int) { m.update(func() { m.down = nodes }) }

func (m *Metrics) passed(trouble error) {
	m.update(func() { m.leader, m.lastPass, m.passTrouble = true, time.Now(), trouble })
}

func (m *Metrics) resigned() { m.update(func() { m.leader, m.down, m.passTrouble = false, 0, nil }) }

func (m *Metrics) countEvent(reason string) {
	m.update(func() {
		if m.events == nil {
			m.events = map[string]int{}
		}
		m.events[reason]++
	})
}

func (m *Metrics) trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.passTrouble
}
