"""The console's frame: its site, its theme, and the tenant in its addresses."""
