"""Each caller's session with an upstream. One process on a machine holds them all, and the others call through it."""
