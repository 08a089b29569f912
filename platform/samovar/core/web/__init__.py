"""What every HTTP request passes through, and the probes."""
