// Package fifo uses a slice as a queue.
package fifo

// Pop removes the first item. The queue keeps no reference to it, and no array
// once it is empty.
func Pop[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0] = zero
	if *queue = (*queue)[1:]; len(*queue) == 0 {
		*queue = nil
	}
	return first
}
