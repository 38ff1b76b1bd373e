"""Machine code: its cache on disk, its loading, and the threads that run it."""
