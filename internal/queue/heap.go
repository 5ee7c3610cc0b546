package queue

import "container/heap"

// Ranked is what a [Heap] holds.
type Ranked[T any] interface {
	Before(T) bool
	// Place is where the heap notes the item's position, counting from 1. It is 0 while the item is in none.
	Place() *int
}

// Heap has its first item at index 0. The zero Heap is empty.
type Heap[T Ranked[T]] []T

// Put adds an item, or moves one whose rank has changed.
func (h *Heap[T]) Put(item T) {
	if place := *item.Place(); place != 0 {
		heap.Fix((*ordered[T])(h), place-1)
	} else {
		heap.Push((*ordered[T])(h), item)
	}
}

// Remove takes an item out, if it is in.
func (h *Heap[T]) Remove(item T) {
	if place := *item.Place(); place != 0 {
		heap.Remove((*ordered[T])(h), place-1)
	}
}

// Take removes the first item.
func (h *Heap[T]) Take() T { return heap.Pop((*ordered[T])(h)).(T) }

// ordered is a Heap as container/heap needs it.
type ordered[T Ranked[T]] []T

func (h ordered[T]) Len() int           { return len(h) }
func (h ordered[T]) Less(i, j int) bool { return h[i].Before(h[j]) }

func (h ordered[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	*h[i].Place(), *h[j].Place() = i+1, j+1
}

func (h *ordered[T]) Push(item any) {
	*h = append(*h, item.(T))
	*item.(T).Place() = len(*h)
}

func (h *ordered[T]) Pop() any {
	var zero T
	end := len(*h) - 1
	last := (*h)[end]
	if (*h)[end], *h = zero, (*h)[:end]; end == 0 {
		*h = nil
	}
	*last.Place() = 0
	return last
}
