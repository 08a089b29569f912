"""What a worker does with a task: prepare, run a turn, publish, reply."""
