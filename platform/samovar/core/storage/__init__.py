"""The database and the home: upgrades, backups, restores, and searching large tables."""
