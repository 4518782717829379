package sandbox

import "syscall"

// forwardSignals passes each of a command's signals to deliver. Once stop has returned it passes no more.
func forwardSignals(signals <-chan syscall.Signal, deliver func(syscall.Signal)) (stop func()) {
	if signals == nil {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case signal, open := <-signals:
				if !open {
					return
				}
				deliver(signal)
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
