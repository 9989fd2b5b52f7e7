package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"time"
)

// farAway is all spent on the way to the database, since Go's timers cannot wait for half of it.
const farAway = time.Millisecond

// throughProxy puts a delaying proxy on loopback between the stage and its database.
func throughProxy(ctx context.Context, s *stage) error {
	if err := s.create(postgres); err != nil {
		return err
	}
	address, err := url.Parse(s.address)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.onClose(listener.Close)
	database := address.Host
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, database)
		}
	}()
	address.Host = listener.Addr().String()
	s.address = address.String()

	pool, err := s.openPgx(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	trips := make([]time.Duration, 21)
	for i := range trips {
		began := time.Now()
		if err := pool.Ping(ctx); err != nil {
			return err
		}
		trips[i] = time.Since(began)
	}
	slices.Sort(trips)
	s.note = fmt.Sprintf("an idle round trip took %.2f ms.", micros(trips[len(trips)/2])/1000)
	return nil
}

// relay delays each chunk without holding up the next, as distance does.
func relay(client net.Conn, database string) {
	defer client.Close()
	server, err := net.Dial("tcp", database)
	if err != nil {
		return
	}
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 64)
	defer close(chunks)
	// Either side learns of an error when its connection closes.
	go func() {
		defer server.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = server.Write(c.data)
		}
	}()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	buffer := make([]byte, 64<<10)
	for n, err := client.Read(buffer); err == nil; n, err = client.Read(buffer) {
		chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(farAway)}
	}
}
