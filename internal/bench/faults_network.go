package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/idem/idem/idemtest"
)

// network lies between a service and the Stripe simulator, and plays the schedule.
type network struct {
	plan   *schedule
	stripe *idemtest.Stripe
	// down refuses every connection. Such sends use up none of the schedule.
	down atomic.Bool

	mu       sync.Mutex
	sends    map[int]int // by payout
	reads    int
	held     chan struct{} // set while an incident is being prepared
	released chan struct{}
}

func newNetwork(plan *schedule, clock *idemtest.Clock) *network {
	return &network{plan: plan, stripe: idemtest.NewStripe(idemtest.StripeConfig{Now: clock.Now, APIKey: apiKey}), sends: map[int]int{}}
}

// hold keeps the next payouts' first sends from returning, until release is called.
func (n *network) hold(payouts int) (held <-chan struct{}, release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held, n.released = make(chan struct{}, payouts), make(chan struct{})
	return n.held, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		close(n.released)
		n.held = nil
	}
}

func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	// The simulator gives a fault to whichever request comes next, so they take turns.
	n.mu.Lock()
	caught, err := n.inject(req)
	var resp *http.Response
	if err == nil {
		resp, err = n.stripe.RoundTrip(req)
	}
	held, released := n.held, n.released
	n.mu.Unlock()
	if caught {
		held <- struct{}{}
		<-released
	}
	return resp, err
}

func (n *network) inject(req *http.Request) (caught bool, err error) {
	if req.Method == http.MethodGet {
		if n.reads++; n.down.Load() || n.plan.roll(-1, n.reads) < lostReadsPerMille {
			n.stripe.InjectReads(idemtest.LoseRequest())
		}
		return false, nil
	}
	if n.down.Load() {
		n.stripe.Inject(idemtest.RefuseConnection())
		return false, nil
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return false, err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	payout, err := strconv.Atoi(string(between(body, "destination="+accountPrefix, "&")))
	if err != nil {
		return false, err
	}
	send := n.sends[payout]
	n.sends[payout]++
	if n.held != nil && send == 0 {
		n.stripe.Inject(n.plan.cutOff(payout))
		return true, nil
	}
	n.stripe.Inject(n.plan.fault(payout, send))
	return false, nil
}

var errKilled = errors.New("the process was killed")

// life is a service's process, from its start to a crash. Once it is killed,
// nothing that it does reaches Stripe, PostgreSQL or the application's books.
type life struct {
	*stage
	world *world
	dead  atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func newLife(w *world) *life {
	l := &life{stage: &stage{lab: w.lab, address: w.address}, world: w}
	l.dial, l.provider = l.connect, &stub{client: &http.Client{Transport: l}, stripeURL: stripeURL}
	return l
}

func (l *life) connect(ctx context.Context, network, address string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dead.Load() {
		return nil, errKilled
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

func (l *life) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.dead.Load() {
		return nil, errKilled
	}
	return l.world.RoundTrip(req)
}

func (l *life) report(id string, v verdict) {
	if !l.dead.Load() {
		l.world.verdicts.Store(id, v)
	}
}

func (l *life) kill() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dead.Store(true)
	for _, conn := range l.conns {
		conn.Close()
	}
	go l.close() // This only frees the remains, and may wait long for a database that it cannot reach.
}
