"""A private store of file contents for each repository, which snapshots and rescue copies share."""
