"""How often a caller may call, and making a repeated call harmless."""
