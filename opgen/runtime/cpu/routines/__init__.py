"""Native code that is no operator's own: products, copies, the thread pool and the runner."""
