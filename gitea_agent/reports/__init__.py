"""Explaining tasks to people: why one waits, what it did, and finding one."""
