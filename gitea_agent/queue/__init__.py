"""The task queue, which is the task table: entering it, claiming from it, and every change of state."""
