"""Values that are computed later: each thread's pending calls, and the errors that they raise."""
