"""Carrying out a claimed task: prepare, take a turn, publish, reply."""
