// Package queue has the parts of a queue of work: a slice that is emptied from the front,
// a heap, memory for its items, and a bell that wakes the goroutine which empties it.
package queue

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
