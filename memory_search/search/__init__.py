"""Searching as a caller, the state of the search, and hits as people see them."""
