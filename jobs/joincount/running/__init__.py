"""Running and stopping: a run's clock, its threads and futures, and what the process may use."""
