"""Jobs: submitting them, their place in the queue, and following them. `service.worker` runs them."""
