package history

// Pending returns how many changes are yet to be written.
func (h *History) Pending() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fold.pending()
}
