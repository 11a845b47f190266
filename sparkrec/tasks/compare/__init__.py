"""Why a score moved between two runs. All of it is read from their tables, and none from their sources."""
