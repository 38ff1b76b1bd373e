"""How a kernel reads, writes and accumulates."""
