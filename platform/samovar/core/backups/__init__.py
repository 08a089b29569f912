"""The registry of what each app adds to a backup. ``storage`` writes and reads the file."""
