// Package idem makes an outbound request, such as a charge or a payout, happen at most once.
package idem
