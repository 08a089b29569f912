"""Small helpers that know nothing of tenants."""
