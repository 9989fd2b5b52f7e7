// Package idemtest holds what a unit test of payment code needs: simulators of
// Stripe and Adyen that keep state and can be made to fail, and a [Clock].
//
// A test scripts a [Fault], runs the code under test, and then counts what the
// provider executed:
//
//	stripe := idemtest.StartStripe(t, idemtest.StripeConfig{})
//	stripe.Inject(idemtest.LoseAnswer())
//	payOut(stripe.URL(), stripe.APIKey())
//	require.Equal(t, 1, stripe.EffectCount())
//
// # Reaching a simulator
//
// [Stripe] and [Adyen] embed a [Simulator], which is reached in three ways:
//
//   - On loopback, after [StartStripe], [StartAdyen] or [Simulator.Start].
//   - In process, through [Simulator.Client] or as an [net/http.RoundTripper].
//     This opens no socket and starts no goroutine. IDs come from counters, so
//     with a Clock the same requests always give the same bytes. Only [Delay]
//     uses a timer.
//   - As an [net/http.Handler] on a server of your own.
//
// # What happens later
//
// Nothing moves by itself. A debit that is processing, a payout or an Adyen
// refund stays pending until [Simulator.Succeed] or [Simulator.Fail]. Each change
// makes the [Event] that the provider would send, which waits for
// [Simulator.Deliver] or [Simulator.TakeEvents]. Keys and events expire as the
// clock advances.
//
// # Limits
//
// The simulators follow the providers' published behaviour, and have not been
// compared with a live account. Where that behaviour is undocumented, they take
// the reading that is hardest on the caller. They check the parameters that
// decide where money goes, and ignore the others, Stripe's expand among them.
// They keep every request in memory, and refuse a body over 8 MiB.
package idemtest
