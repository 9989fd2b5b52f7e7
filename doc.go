// Package idem makes an outbound request, such as a charge, a refund or a payout,
// happen at most once, and finds out what became of it.
//
// A [Client] records each [Intent] in a [Store] before any byte is sent, and
// binds it to one idempotency key. After a timeout or a crash, the [Provider]'s
// contract decides whether a resend is safe, or whether a lookup, an event, a
// report or a person has to end the doubt.
//
// Send with [Client.Do], or put [Client.Transport] under the provider's SDK and
// use [WithIntent]. Run [Client.Run] beside either: it finishes what callers have
// left open, and tells you every outcome.
//
// # Errors
//
// Only nil means done. Only ErrFailed and ErrCanceled mean that the ID will never
// execute, so that payment may be taken another way. Match with errors.Is, and
// get the operation with errors.As and [*Error]. An SDK's own result, nil included,
// says less: ask [ResultOf].
//
//	Situation                                  Error           What to do
//	executed                                   nil
//	declined or refused, with no effect        ErrFailed       use a new ID, with Replaces
//	withdrawn before it executed               ErrCanceled     use a new ID, with Replaces
//	accepted; the result comes later           ErrPending      wait for the handler
//	never sent, or turned away by a 401 or 429 ErrNotExecuted  call again, or Cancel
//	timeout, 5xx, store error, under review    ErrUnknown      call again, or wait for the handler
//	executed, but Transport holds no response  ErrExecuted     treat it as done
//
// These calls recorded nothing and sent nothing. An earlier call with the same ID
// may have executed all the same.
//
//	bad intent, request, key or credentials    ErrInvalid      mend the call
//	the ID was used for something else         ErrMismatch     look at Error.Fields, or Resume
//	Subject taken, or predecessor still open   ErrUnresolved   settle Error.Operation first
//	a payment through Transport with no intent ErrNoIntent     use WithIntent
//	the record's secret is not configured      ErrSecret       add it to Config.OldSecrets
//	no operation has the ID                    ErrNotFound
//	a stale Resolve, or a second Ack           ErrConflict     read the operation again
//
// # Limits
//
// Past these, a call gives ErrInvalid before anything is stored:
//
//	ID, key and other short text   255 bytes of UTF-8, without NUL
//	Reason, a label or a param     1,024 bytes; 32 labels and 32 params
//	Amount                         64 digits, and an exponent within ±48
//	request body                   1 MiB; JSON nested 64 deep
//	URL; headers and query         2,048 bytes; 64 KiB
//	webhook body                   1 MiB
//
// An answer of more than 4 MiB leaves the operation Unknown. A history keeps every
// event, report row and decision, but drops routine entries beyond 100.
package idem
