"""The database: its state, its outages, and searching large tables."""
